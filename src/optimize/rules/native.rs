//! The rules that no pattern can say. Each is declared by name in `rules/`, with its reason.

macro_rules! natives {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Native { $($variant),* }

        impl Native {
            pub fn name(self) -> &'static str {
                match self { $(Native::$variant => $name),* }
            }

            pub fn named(name: &str) -> Option<Native> {
                match name { $($name => Some(Native::$variant),)* _ => None }
            }
        }
    };
}

natives! {
    FoldConstants = "fold_constants",
    FoldCall = "fold_call",
    Commute = "commute",
    CollectTerms = "collect_terms",
    DecidedByRange = "decided_by_range",
    ProvenCheck = "proven_check",
    LiftCheck = "lift_check",
    KnownCondition = "known_condition",
    SameResult = "same_result",
    CommonOperation = "common_operation",
    SelectCheapArms = "select_cheap_arms",
    DeadValue = "dead_value",
    InvariantValue = "invariant_value",
    ConstantValue = "constant_value",
    CongruentValues = "congruent_values",
    CarryElement = "carry_element",
    CounterFollowsIndex = "counter_follows_index",
    EmptyLoop = "empty_loop",
    CountedWhile = "counted_while",
    Accumulator = "accumulator",
    FilledArray = "filled_array",
    IndependentRounds = "independent_rounds",
    SharePass = "share_pass",
    ReadLiteral = "read_literal",
    ForwardStore = "forward_store",
    DeadStore = "dead_store",
    Contract = "contract",
    ChainProducts = "chain_products",
    ExpandProduct = "expand_product",
    FuseFilter = "fuse_filter",
    FuseConcat = "fuse_concat",
    FuseReshape = "fuse_reshape",
    SplitRange = "split_range",
    Interchange = "interchange",
    ZeroThenIncrement = "zero_then_increment",
    SetThenIncrement = "set_then_increment",
    IncrementThenIncrement = "increment_then_increment",
    GatherIncrements = "gather_increments",
}
