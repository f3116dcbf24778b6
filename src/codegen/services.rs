//! How compiled code calls Rust.
//!
//! A service is a closure that code generation makes for one place in the program. The code writes its
//! operands to a row of words, calls [`serve`], and finds the results in the same row. A scalar is one
//! word, and an array is as many as [`Array::word_count`] says.

use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::diagnostic::{Cause, Error};
use crate::runtime::{Array, Buffer, Failure, Host, Scalar, SiteId, Ty, Value, threads};

/// Compiled code stops recursing with this much stack left, which services and threads then have.
const STACK_RESERVE: usize = 1 << 20;

pub const SCRATCH_BYTES: usize = 128 << 10;

/// Room for a vector loop, which calls nothing, so that each thread needs only one.
#[repr(align(64))]
pub struct Scratch(#[expect(dead_code, reason = "compiled code reads it")] [u8; SCRATCH_BYTES]);

thread_local! {
    static SCRATCH: UnsafeCell<Box<MaybeUninit<Scratch>>> = UnsafeCell::new(Box::new_uninit());
}

pub extern "C" fn scratch() -> *mut Scratch {
    // SAFETY: only its address is taken.
    SCRATCH.with(|scratch| unsafe { (*scratch.get()).as_mut_ptr() })
}

/// What compiled code needs of the thread that it runs on.
#[repr(C)]
pub struct Thread<'a> {
    /// Read in place of an element that is out of bounds.
    pub zero: u64,
    /// Written in place of an element that is out of bounds.
    pub discard: u64,
    pub stack_limit: usize,
    /// The table of [shared calls](super::memo), once an epoch has started.
    pub remembered: *mut u64,
    pub host: &'a Host,
    pub failure: Option<Failure>,
}

impl Thread<'_> {
    /// Runs compiled code that returns a status.
    pub fn run(host: &Host, code: impl FnOnce(*mut Thread) -> u8) -> Result<(), Failure> {
        let room = stacker::remaining_stack().unwrap_or(STACK_RESERVE);
        let stack_limit = (&raw const room).addr() - room + STACK_RESERVE.min(room / 2);
        let mut thread = Thread {
            zero: 0,
            discard: 0,
            stack_limit,
            remembered: std::ptr::null_mut(),
            host,
            failure: None,
        };
        let status = code(&mut thread);
        threads::finish_streaming();
        if status == 0 {
            Ok(())
        } else {
            Err(thread.failure.expect("a failure is recorded before it is returned"))
        }
    }
}

pub type Action = dyn Fn(&mut Thread, &mut [u64]) -> Result<(), Failure> + Send + Sync;

pub struct Service {
    pub words: usize,
    pub site: Option<SiteId>,
    pub action: Box<Action>,
}

/// Returns 1 if the service failed, having recorded why.
///
/// # Safety
/// `words` points to as many as the service has, laid out as its action expects.
pub unsafe extern "C" fn serve(thread: &mut Thread, service: &Service, words: *mut u64) -> u8 {
    // SAFETY: by the contract.
    let words = unsafe { std::slice::from_raw_parts_mut(words, service.words) };
    let outcome = catch_unwind(AssertUnwindSafe(|| (service.action)(thread, words)));
    let Err(failure) =
        outcome.unwrap_or_else(|_| Err(Error::of(Cause::Internal, "the runtime failed").into()))
    else {
        return 0;
    };
    thread.failure = Some(service.site.into_iter().fold(failure, Failure::at));
    1
}

pub extern "C" fn retain(buffer: ManuallyDrop<Option<Buffer>>) {
    std::mem::forget(Option::clone(&buffer));
}

pub extern "C" fn release(buffer: Option<Buffer>) {
    drop(buffer);
}

pub fn words_of(ty: Ty) -> usize {
    if ty.is_array() { Array::word_count(ty.rank()) } else { 1 }
}

pub fn word_count(types: &[Ty]) -> usize {
    types.iter().copied().map(words_of).sum()
}

/// Hands values, with their references, over to compiled code.
pub fn write_values(values: impl IntoIterator<Item = Value>, mut words: &mut [u64]) {
    for value in values {
        let own = words.split_off_mut(..words_of(value.ty())).expect("there is room");
        match value {
            Value::Scalar(scalar) => own[0] = scalar.to_bits(),
            Value::Array(array) => array.into_words(own),
        }
    }
}

/// Takes values from compiled code. An array whose position is not `given_up` gets a new reference.
///
/// # Safety
/// The words hold live values of these types.
pub unsafe fn read_values(types: &[Ty], mut words: &[u64], given_up: impl Fn(usize) -> bool) -> Vec<Value> {
    let value = |(position, &ty): (usize, &Ty)| {
        let own = words.split_off(..words_of(ty)).expect("there are enough");
        if !ty.is_array() {
            return Scalar::from_bits(ty.kind, own[0]).into();
        }
        // SAFETY: by the contract; a reference that is only borrowed is never dropped.
        let array = ManuallyDrop::new(unsafe { Array::from_words(ty, own) });
        if given_up(position) { ManuallyDrop::into_inner(array) } else { Array::clone(&array) }.into()
    };
    types.iter().enumerate().map(value).collect()
}
