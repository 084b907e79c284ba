#[inline(always)]
pub fn dump(n: u32) -> u32 {
    crate::only_for_dump(n) + crate::shared()
}
