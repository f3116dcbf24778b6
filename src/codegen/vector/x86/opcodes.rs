//! The operations that are one instruction, whose operands come in the same order.

use iced_x86::Code::{self, *};

use crate::codegen::vector::kernel::{Comparison, Op, Sign};

pub fn avx2(op: Op) -> Code {
    match op {
        Op::And => VEX_Vpand_ymm_ymm_ymmm256,
        Op::Or => VEX_Vpor_ymm_ymm_ymmm256,
        Op::Xor => VEX_Vpxor_ymm_ymm_ymmm256,
        Op::AndNot => VEX_Vpandn_ymm_ymm_ymmm256,
        Op::Add => VEX_Vaddpd_ymm_ymm_ymmm256,
        Op::Sub => VEX_Vsubpd_ymm_ymm_ymmm256,
        Op::Mul => VEX_Vmulpd_ymm_ymm_ymmm256,
        Op::Div => VEX_Vdivpd_ymm_ymm_ymmm256,
        Op::Sqrt => VEX_Vsqrtpd_ymm_ymmm256,
        Op::Round(_) => VEX_Vroundpd_ymm_ymmm256_imm8,
        Op::Lesser => VEX_Vminpd_ymm_ymm_ymmm256,
        Op::Compare(_) => VEX_Vcmppd_ymm_ymm_ymmm256_imm8,
        Op::IntAdd => VEX_Vpaddq_ymm_ymm_ymmm256,
        Op::IntSub => VEX_Vpsubq_ymm_ymm_ymmm256,
        Op::HalfMul => VEX_Vpmuludq_ymm_ymm_ymmm256,
        Op::ShiftLeft => VEX_Vpsllvq_ymm_ymm_ymmm256,
        Op::ShiftRight => VEX_Vpsrlvq_ymm_ymm_ymmm256,
        Op::IntEqual => VEX_Vpcmpeqq_ymm_ymm_ymmm256,
        _ => unreachable!("{op:?} is not made for AVX2"),
    }
}

pub fn avx512(op: Op, gives_mask: bool) -> Code {
    match op {
        Op::And if gives_mask => VEX_Kandb_kr_kr_kr,
        Op::Or if gives_mask => VEX_Korb_kr_kr_kr,
        Op::Xor if gives_mask => VEX_Kxorb_kr_kr_kr,
        Op::AndNot if gives_mask => VEX_Kandnb_kr_kr_kr,
        Op::And => EVEX_Vpandq_zmm_k1z_zmm_zmmm512b64,
        Op::Or => EVEX_Vporq_zmm_k1z_zmm_zmmm512b64,
        Op::Xor => EVEX_Vpxorq_zmm_k1z_zmm_zmmm512b64,
        Op::Add => EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er,
        Op::Sub => EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er,
        Op::Mul => EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er,
        Op::Div => EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er,
        Op::Sqrt => EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er,
        Op::Round(_) => EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae,
        Op::Compare(_) => EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae,
        Op::IntAdd => EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64,
        Op::IntSub => EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64,
        Op::IntMul => EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64,
        Op::ShiftLeft => EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64,
        Op::ShiftRight => EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64,
        Op::SignedShiftRight => EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64,
        Op::IntEqual => EVEX_Vpcmpeqq_kr_k1_zmm_zmmm512b64,
        Op::IntLess(Sign::Signed) => EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8,
        Op::IntLess(Sign::Unsigned) => EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8,
        Op::IntMin => EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64,
        Op::IntMax => EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64,
        Op::ToFloat => EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er,
        Op::ToInt => EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae,
        _ => unreachable!("{op:?} is not made for AVX-512"),
    }
}

/// The byte that picks the instruction's variant.
pub fn immediate(op: Op) -> Option<u8> {
    Some(match op {
        // The roundings are listed in the machine's order.
        Op::Round(rounding) => 8 | rounding as u8,
        Op::Compare(Comparison::Equal) => 0,
        Op::Compare(Comparison::Less) | Op::IntLess(_) => 1,
        Op::Compare(Comparison::AtMost) => 2,
        Op::Compare(Comparison::Ordered) => 7,
        Op::Compare(Comparison::NotEqual) => 4,
        _ => return None,
    })
}
