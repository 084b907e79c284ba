pub fn run(
    load: i32,
    queue: i32,
    heat: f64,
    pressure: f64,
    speed: f64,
    stroke: f64,
    ramp: f64,
    reserve: f64,
) -> f64 {
    let demand = f64::from(queue) + heat / 2.0 + pressure / 4.0;
    if load >= 997 {
        return demand * speed * stroke + ramp * reserve;
    }
    if load >= 970 {
        return demand * (speed + stroke) - ramp / reserve;
    }
    demand * speed + stroke - ramp + reserve
}
