//! The example of Miranda and Bertolino's "Improving Test Coverage Measurement for Reused Software".

pub fn kind(a: i32, b: i32, c: i32) -> &'static str {
    if a + b + c == 180 {
        if a == b && b == c {
            "Equilateral Triangle"
        } else if a == b || b == c || a == c {
            "Isosceles Triangle"
        } else {
            "Scalene Triangle"
        }
    } else {
        "Triangle formation not possible"
    }
}
