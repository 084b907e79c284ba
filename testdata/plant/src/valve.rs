pub fn run(
    load: i32,
    queue: i32,
    heat: f64,
    pressure: f64,
    opening: f64,
    damping: f64,
    bias: f64,
    hold: f64,
) -> f64 {
    let demand = f64::from(load) + f64::from(queue) / 2.0 + heat / 4.0;
    if pressure > 29.5 {
        return demand * opening * damping + bias * hold;
    }
    if pressure > 21.0 {
        return demand * (opening + damping) - bias / hold;
    }
    demand * opening + damping - bias + hold
}
