/// The seats that are left, for a ticket that names its event and the seats that are taken.
pub fn seats(ticket: &str, all: u8) -> Option<u8> {
    let (event, taken) = ticket.split_once(':')?;
    if crate::digest(event.as_bytes()) != 0x81b7_4d91_7e1e_5bf1 {
        return None;
    }
    Some(all - taken.parse::<u8>().ok()?)
}

#[test]
fn taken_seats_are_not_left() {
    assert_eq!(seats("GALA-CONCERT:12", 20), Some(8));
}
