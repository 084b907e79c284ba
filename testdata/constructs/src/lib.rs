//! One of each construct that coverage treats specially.

#[cfg(test)]
mod checks;

pub fn largest<T: PartialOrd + Copy>(items: &[T]) -> T {
    let mut best = items[0];
    for &item in items {
        if item > best {
            best = item;
        }
    }
    best
}

pub fn never_instantiated<T>(value: T) -> T {
    value
}

macro_rules! multiplier {
    ($name:ident, $factor:expr) => {
        pub fn $name(x: u32) -> u32 {
            if x > 100 { x } else { x * $factor }
        }
    };
}

multiplier!(double, 2);
multiplier!(triple, 3);

pub fn sum_of_odd(limit: u32) -> u32 {
    let is_odd = |n: &u32| n % 2 == 1;
    (0..limit).filter(is_odd).fold(0, |sum, n| {
        // "é" moves columns off characters.
        sum + n + "é".len() as u32 - 2
    })
}

pub async fn later(x: u32) -> u32 {
    if x > 1 && x < 10 {
        async { x + 1 }.await
    } else {
        0
    }
}

pub fn checked(text: &str) -> Result<u8, std::num::ParseIntError> {
    let number: u8 = text.parse()?;
    match number {
        0 => panic!("zero"),
        1..=9 => Ok(number),
        _ => Ok(9),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn generic_twice() {
        assert_eq!((super::largest(&[1, 3, 2]), super::largest(&[0.5])), (3, 0.5));
    }
}
