#[derive(PartialEq, PartialOrd)]
pub enum Size {
    Small,
    Large,
}

#[derive(PartialEq, PartialOrd)]
pub struct Shape(pub Size);

pub trait Named {
    fn name(&self) -> &'static str {
        "thing"
    }
}

pub struct Circle;

impl Named for Circle {}
