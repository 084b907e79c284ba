//! Bugs that lie behind valid input, or behind several calls in one order.

mod ticket;

pub use ticket::seats;

/// No search finds text with a given digest. Only a test or a corpus has it.
fn digest(text: &[u8]) -> u64 {
    text.iter().fold(7, |sum: u64, &byte| (sum ^ u64::from(byte)).wrapping_mul(sum | 1).rotate_left(29) ^ sum)
}

pub fn frame(data: &[u8]) {
    if let Some((magic, [kind, ..])) = data.split_at_checked(12) {
        assert!(digest(magic) != 0xe6ac_c05e_f82a_d51b || *kind != b'!', "frame");
    }
}

#[derive(Debug, Default)]
pub struct Account {
    balance: u32,
    held: u32,
    is_closed: bool,
    was_reopened: bool,
    saved: Option<u32>,
}

impl Account {
    pub fn deposit(&mut self, amount: u8) {
        self.balance += u32::from(amount);
    }

    pub fn hold(&mut self) {
        self.held = self.balance;
    }

    pub fn empty(&mut self) {
        self.balance = 0;
        assert!(self.held == 0, "emptied what was held");
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn reopen(&mut self) {
        self.was_reopened = std::mem::take(&mut self.is_closed);
    }

    pub fn save(&mut self) {
        assert!(!self.was_reopened, "saved after reopening");
        self.saved = Some(self.balance);
    }

    pub fn restore(&mut self) {
        assert!(self.saved.is_none_or(|saved| self.balance != saved + 77), "restored over 77");
    }
}

pub enum Shape {
    Point,
    Rectangle { width: u8, height: u8 },
}

pub struct Drawing {
    pub title: String,
    pub shapes: Vec<Shape>,
}

pub fn draw(drawing: Drawing) {
    if let [Shape::Point, Shape::Rectangle { width: 3, height: 4 }] = drawing.shapes[..] {
        assert!(drawing.title != "b7", "drawing");
    }
}
