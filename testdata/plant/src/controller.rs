use crate::{cooler, pump, valve};

pub fn regulate(load: i32, queue: i32, heat: f64, pressure: f64) -> f64 {
    let cooling = cool(load, queue, heat, pressure);
    let pumping = feed(load, queue, heat, pressure);
    let venting =
        if load % 4 == 3 && queue % 2 == 0 { 0.0 } else { vent(load, queue, heat, pressure) };
    cooling + pumping + venting
}

fn cool(load: i32, queue: i32, heat: f64, pressure: f64) -> f64 {
    let mut fan = 1.0;
    if load >= 997 {
        fan = 9.5;
    } else if load >= 970 {
        fan = 4.5;
    }
    let mut flow = 2.0;
    if queue > 59 {
        flow = 10.5;
    } else if queue > 52 {
        flow = 5.5;
    }
    let mut delay = 3.0;
    if pressure > 29.5 {
        delay = 11.5;
    } else if pressure > 21.0 {
        delay = 6.5;
    }
    let mut margin = 4.0;
    if load < 2 {
        margin = 12.5;
    } else if load < 30 {
        margin = 7.5;
    }
    let power = cooler::run(load, queue, heat, pressure, fan, flow, delay, margin);
    power.max(0.0)
}

fn feed(load: i32, queue: i32, heat: f64, pressure: f64) -> f64 {
    let mut speed = 2.0;
    if heat > 102.0 {
        speed = 9.5;
    } else if heat > 88.0 {
        speed = 5.5;
    }
    let mut stroke = 3.0;
    if pressure < 1.3 {
        stroke = 10.5;
    } else if pressure < 2.9 {
        stroke = 6.5;
    }
    let mut ramp = 4.0;
    if queue < 24 {
        ramp = 11.5;
    } else if queue < 29 {
        ramp = 7.5;
    }
    let mut reserve = 5.0;
    if heat < 17.0 {
        reserve = 12.5;
    } else if heat < 32.0 {
        reserve = 8.5;
    }
    let power = pump::run(load, queue, heat, pressure, speed, stroke, ramp, reserve);
    power.max(0.0)
}

fn vent(load: i32, queue: i32, heat: f64, pressure: f64) -> f64 {
    let mut opening = 3.0;
    if queue > 59 {
        opening = 9.5;
    } else if queue > 52 {
        opening = 6.5;
    }
    let mut damping = 4.0;
    if heat < 17.0 {
        damping = 10.5;
    } else if heat < 32.0 {
        damping = 7.5;
    }
    let mut bias = 5.0;
    if load >= 997 {
        bias = 11.5;
    } else if load >= 970 {
        bias = 8.5;
    }
    let mut hold = 6.0;
    if queue < 24 {
        hold = 12.5;
    } else if queue < 29 {
        hold = 9.5;
    }
    let power = valve::run(load, queue, heat, pressure, opening, damping, bias, hold);
    power.max(0.0)
}
