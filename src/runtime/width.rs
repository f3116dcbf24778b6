//! How wide the vectors of compiled code are.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    /// What Cranelift offers, on any machine.
    Bits128,
    /// AVX2.
    Bits256,
    /// AVX-512.
    Bits512,
}

impl Width {
    pub const ALL: [Width; 3] = [Width::Bits128, Width::Bits256, Width::Bits512];

    /// The widest that this machine has.
    pub fn widest() -> Width {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            let has_all = is_x86_feature_detected!("avx512f")
                && is_x86_feature_detected!("avx512dq")
                && is_x86_feature_detected!("avx512bw")
                && is_x86_feature_detected!("avx512vl");
            return if has_all { Width::Bits512 } else { Width::Bits256 };
        }
        Width::Bits128
    }

    /// Those that this machine has.
    pub fn available() -> impl Iterator<Item = Width> {
        Width::ALL.into_iter().filter(|&width| width <= Width::widest())
    }

    /// Every lane has 64 bits.
    pub fn lanes(self) -> usize {
        2 << self as usize
    }

    pub fn bytes(self) -> usize {
        8 * self.lanes()
    }

    pub fn bits(self) -> usize {
        64 * self.lanes()
    }
}

impl std::str::FromStr for Width {
    type Err = &'static str;

    fn from_str(bits: &str) -> Result<Width, Self::Err> {
        Width::ALL.into_iter().find(|width| width.bits().to_string() == bits).ok_or("choose 128, 256 or 512")
    }
}
