//! Entries whose callees depend on what they are given, or that hand code back.

pub trait Sink {
    fn put(&self) -> u32;
}

pub struct File;

impl Sink for File {
    fn put(&self) -> u32 {
        1
    }
}

pub struct Holder(pub Box<dyn Sink>);

pub fn entry_object(holder: &Holder) -> u32 {
    holder.0.put()
}

pub trait Codec {
    fn code(&self) -> u32;
}

pub struct Tested;
pub struct Untested;

impl Codec for Tested {
    fn code(&self) -> u32 {
        2
    }
}

impl Codec for Untested {
    fn code(&self) -> u32 {
        3
    }
}

pub fn entry_generic<C: Codec>(codec: C) -> u32 {
    codec.code()
}

pub fn entry_without_instance<T>(_: T) -> u32 {
    by_name()
}

fn by_name() -> u32 {
    4
}

pub async fn entry_async() -> u32 {
    when_polled()
}

fn when_polled() -> u32 {
    5
}

pub struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {}
}

#[inline]
pub fn entry_guard() -> Guard {
    Guard
}

pub fn entry_pointer(f: fn() -> u32) -> u32 {
    f()
}

fn pointed_at() -> u32 {
    6
}

pub const POINTER: fn() -> u32 = pointed_at;

pub fn entry_boxed(f: &dyn Fn() -> u32) -> u32 {
    f()
}

pub fn never_called_maker() -> (Box<dyn Fn() -> u32>, fn() -> u32) {
    (Box::new(|| 7), || 8)
}

pub fn entry_callback(f: impl Fn() -> u32) -> u32 {
    f()
}
