//! The numbers that tie a loop's variables to it.

/// A variable refers to the innermost enclosing binder of its level. A binder's level is above every
/// level that is free in it, so the highest level free in a node tells in which loop it must run.
/// Level 0 is the function itself.
pub type Level = u8;

/// A set of levels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Levels(u128);

impl Levels {
    pub const NONE: Levels = Levels(0);
    pub const DEEPEST: Level = 127;

    pub fn of(level: Level) -> Levels {
        Levels(1 << level)
    }

    pub fn contains(self, level: Level) -> bool {
        self.0 >> level & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn without(self, level: Level) -> Levels {
        Levels(self.0 & !(1 << level))
    }

    /// 0 for the empty set.
    pub fn highest(self) -> Level {
        self.0.checked_ilog2().unwrap_or(0) as Level
    }

    /// From the highest down.
    pub fn iter(mut self) -> impl Iterator<Item = Level> {
        std::iter::from_fn(move || {
            let level = (!self.is_empty()).then(|| self.highest())?;
            self = self.without(level);
            Some(level)
        })
    }
}

impl std::ops::BitOr for Levels {
    type Output = Levels;

    fn bitor(self, other: Levels) -> Levels {
        Levels(self.0 | other.0)
    }
}

impl std::ops::BitAnd for Levels {
    type Output = Levels;

    fn bitand(self, other: Levels) -> Levels {
        Levels(self.0 & other.0)
    }
}
