//! Sharing equal calls within one recursion.
//!
//! Each thread has a table of fixed size, in which a new result replaces whatever had its place. A call
//! from outside the procedure starts an epoch, which its own calls hand on, and an entry counts only in the
//! epoch that wrote it. So nothing is remembered from one such call to the next, and the arguments that stay
//! the same need not be in the key.

use std::cell::{Cell, UnsafeCell};
use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};

use super::function::{Emitter, TRUSTED, call_native, word_types};
use super::services::{self, Thread};
use crate::schedule::Var;

const ENTRIES: usize = 1 << 15;

/// An entry holds its epoch, the key and the results.
const ENTRY_WORDS: usize = 8;

/// 2⁶⁴ over the golden ratio, which spreads consecutive keys evenly, and another such number.
const SPREAD: [i64; 2] = [0x9e37_79b9_7f4a_7c15_u64 as i64, 0x6a09_e667_f3bc_c909];

thread_local! {
    static TABLE: UnsafeCell<Vec<u64>> = UnsafeCell::new(vec![0; ENTRIES * ENTRY_WORDS]);
    static EPOCH: Cell<u64> = const { Cell::new(0) };
}

extern "C" fn start_epoch(thread: &mut Thread) -> u64 {
    // SAFETY: only its address is taken.
    thread.remembered = TABLE.with(|table| unsafe { (*table.get()).as_mut_ptr() });
    EPOCH.set(EPOCH.get() + 1);
    EPOCH.get()
}

/// Where a call's results belong, and the words that come before them there.
pub struct Entry {
    address: Value,
    heading: Vec<Value>,
}

impl Emitter<'_, '_> {
    pub fn new_epoch(&mut self) -> Value {
        call_native(&mut self.builder, start_epoch as *const (), &[self.thread], Some(types::I64))[0]
    }

    /// Returns from the procedure if the table has its results, and otherwise goes on.
    pub fn recall(&mut self, epoch: Value, key: &[Var]) -> Entry {
        let (key, unknown) = (self.words_of(key), self.builder.create_block());
        let entry = Entry { address: self.place_for(&key), heading: [vec![epoch], key].concat() };
        for (&word, offset) in entry.heading.iter().zip((0..).step_by(8)) {
            let stored = self.builder.ins().load(types::I64, TRUSTED, entry.address, offset);
            let is_same = self.builder.ins().icmp(IntCC::Equal, stored, word);
            self.unless(is_same, unknown, &[]);
        }
        let address = self.builder.ins().iadd_imm_s(entry.address, 8 * entry.heading.len() as i64);
        let results = self.load_words(address, self.procedure.results.iter().copied().flat_map(word_types));
        for array in self.state.held.clone() {
            self.count(services::release as *const (), self.values[&array][0]);
        }
        self.succeed(results);
        self.enter(unknown);
        entry
    }

    fn place_for(&mut self, key: &[Value]) -> Value {
        let mut hash = self.int(0);
        for (position, &word) in key.iter().enumerate() {
            let earlier = self.builder.ins().imul_imm_s(hash, SPREAD[position % 2]);
            let spread = self.builder.ins().imul_imm_s(word, SPREAD[0]);
            hash = self.builder.ins().iadd(earlier, spread);
        }
        let position = self.builder.ins().ushr_imm_u(hash, i64::from(64 - ENTRIES.ilog2()));
        let offset = self.builder.ins().imul_imm_s(position, 8 * ENTRY_WORDS as i64);
        let table =
            self.builder.ins().load(types::I64, TRUSTED, self.thread, offset_of!(Thread, remembered) as i32);
        self.builder.ins().iadd(table, offset)
    }

    pub fn remember(&mut self, entry: Entry, results: &[Value]) {
        self.store_words(entry.address, &[&entry.heading, results].concat());
    }
}
