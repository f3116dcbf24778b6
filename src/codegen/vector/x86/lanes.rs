//! Accesses with an address for each lane.
//!
//! The addresses go through the frame, and the elements are taken one by one. On many processors that is
//! faster than the instruction for gathering.

use iced_x86::Code::*;
use iced_x86::Register;

use super::Operand::{self, *};
use super::Part::{Half, Low, Whole};
use super::select::{Selector, byte, small};
use super::{SPARE_MASK, STAGING};
use crate::codegen::vector::kernel::{Address, Class, Op, Size, Value};

impl Selector<'_> {
    pub fn gather(&mut self, size: Size, addresses: Value, result: Value) {
        self.stage(addresses, STAGING[0]);
        if size == Size::Byte {
            self.each_element(|this, element, staged| {
                let word = this.fresh(Class::Scalar);
                this.emit(Movzx_r64_rm8, &[Write(word, Whole), element]);
                this.emit(Mov_rm64_r64, &[staged, Read(word, Whole)]);
            });
            let load = self.by_width(VEX_Vmovupd_ymm_ymmm256, EVEX_Vmovupd_zmm_k1z_zmmm512);
            return self.emit(load, &[Write(result, Whole), Frame(STAGING[1])]);
        }
        if !self.is_wide() {
            return self.gather_four(0, result);
        }
        let [low, high] = [(); 2].map(|()| self.fresh(Class::Vector));
        self.gather_four(0, low);
        self.gather_four(4, high);
        let operands = [Write(result, Whole), Read(low, Whole), Read(high, Half), byte(1)];
        self.emit(EVEX_Vinsertf64x4_zmm_k1z_zmm_ymmm256_imm8, &operands);
    }

    fn gather_four(&mut self, first: usize, result: Value) {
        let load = self.by_width(VEX_Vmovsd_xmm_m64, EVEX_Vmovsd_xmm_k1z_m64);
        let append = self.by_width(VEX_Vmovhpd_xmm_xmm_m64, EVEX_Vmovhpd_xmm_xmm_m64);
        let [low, high] = [first, first + 2].map(|lane| {
            let [one, two] = [(); 2].map(|()| self.fresh(Class::Vector));
            let elements = [self.element(lane), self.element(lane + 1)];
            self.emit(load, &[Write(one, Low), elements[0]]);
            self.emit(append, &[Write(two, Low), Read(one, Low), elements[1]]);
            two
        });
        let join =
            self.by_width(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, EVEX_Vinsertf64x2_ymm_k1z_ymm_xmmm128_imm8);
        self.emit(join, &[Write(result, Half), Read(low, Half), Read(high, Low), byte(1)]);
    }

    pub fn scatter(&mut self, op: Op, addresses: Value, words: Value) {
        if op == Op::Scatter(Size::Word) && self.is_wide() {
            let (base, index) = (self.load_constant(Op::Int(0)), Some((self.in_register(addresses), 1)));
            let operands = [Memory(Address { base, index, offset: 0 }), self.read(words)];
            self.emit(VEX_Kxnorw_kr_kr_kr, &[Fixed(SPARE_MASK), Fixed(Register::K0), Fixed(Register::K0)]);
            return self.emit_masked(
                EVEX_Vscatterqpd_vm64z_k1_zmm,
                &operands,
                Some(Fixed(SPARE_MASK)),
                false,
            );
        }
        self.stage(addresses, STAGING[0]);
        if let Some(term) = self.as_small(words).filter(|_| op == Op::Accumulate { is_float: false }) {
            return self.each_element(|this, element, _| this.emit(Add_rm64_imm32, &[element, small(term)]));
        }
        self.stage(words, STAGING[1]);
        self.each_element(|this, element, staged| {
            if op == (Op::Accumulate { is_float: true }) {
                return this.add_float(element, staged);
            }
            let word = this.fresh(Class::Scalar);
            this.emit(Mov_r64_rm64, &[Write(word, Whole), staged]);
            match op {
                Op::Scatter(Size::Byte) => this.emit(Mov_rm8_r8, &[element, Read(word, Low)]),
                Op::Scatter(Size::Word) => this.emit(Mov_rm64_r64, &[element, Read(word, Whole)]),
                _ => this.emit(Add_rm64_r64, &[element, Read(word, Whole)]),
            }
        });
    }

    fn add_float(&mut self, element: Operand, term: Operand) {
        let (old, new) = (self.fresh(Class::Vector), self.fresh(Class::Vector));
        self.emit(self.by_width(VEX_Vmovsd_xmm_m64, EVEX_Vmovsd_xmm_k1z_m64), &[Write(old, Low), element]);
        let add = self.by_width(VEX_Vaddsd_xmm_xmm_xmmm64, EVEX_Vaddsd_xmm_k1z_xmm_xmmm64_er);
        self.emit(add, &[Write(new, Low), Read(old, Low), term]);
        self.emit(self.by_width(VEX_Vmovsd_m64_xmm, EVEX_Vmovsd_m64_k1_xmm), &[element, Read(new, Low)]);
    }

    /// Stores 256 bits at a time, since a load from within a wider store waits until that is done.
    fn stage(&mut self, vector: Value, offset: usize) {
        let (vector, store) =
            (self.in_register(vector), self.by_width(VEX_Vmovupd_ymmm256_ymm, EVEX_Vmovupd_ymmm256_k1z_ymm));
        self.emit(store, &[Frame(offset), Read(vector, Half)]);
        if self.is_wide() {
            let high = self.fresh(Class::Vector);
            self.emit(
                EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8,
                &[Write(high, Half), Read(vector, Whole), byte(1)],
            );
            self.emit(store, &[Frame(offset + 32), Read(high, Half)]);
        }
    }

    /// What a lane's staged address points to.
    fn element(&mut self, lane: usize) -> Operand {
        let address = self.fresh(Class::Scalar);
        self.emit(Mov_r64_rm64, &[Write(address, Whole), Frame(STAGING[0] + 8 * lane)]);
        Memory(Address::at(address, 0))
    }

    /// Gives `each` a lane's element, and the place of its staged word.
    fn each_element(&mut self, mut each: impl FnMut(&mut Self, Operand, Operand)) {
        for first in (0..self.lanes()).step_by(4) {
            let elements = [0, 1, 2, 3].map(|k| (first + k, self.element(first + k)));
            elements
                .into_iter()
                .for_each(|(lane, element)| each(self, element, Frame(STAGING[1] + 8 * lane)));
        }
    }
}
