pub fn run(
    load: i32,
    queue: i32,
    heat: f64,
    pressure: f64,
    fan: f64,
    flow: f64,
    delay: f64,
    margin: f64,
) -> f64 {
    let demand = f64::from(load) + f64::from(queue) / 2.0 + pressure / 4.0;
    if heat > 102.0 {
        return demand * fan * flow + delay * margin;
    }
    if heat > 88.0 {
        return demand * (fan + flow) - delay / margin;
    }
    demand * fan + flow - delay + margin
}
