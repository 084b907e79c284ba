//! Greedy-additional as textbooks give it, for scale.py: at every step, the gain of every remaining
//! test is counted again. Reads a line of entity numbers for each test, and prints the order.

fn main() {
    let parse = |line: String| line.split(' ').map(|number| number.parse().unwrap()).collect();
    let tests: Vec<Vec<u32>> = std::io::stdin().lines().map(|line| parse(line.unwrap())).collect();
    let entities = tests.iter().flatten().max().map_or(0, |&last| last as usize + 1);
    let (mut rest, mut covered) = (Vec::from_iter(0..tests.len()), vec![false; entities]);
    while !rest.is_empty() {
        let gain = |test: usize| tests[test].iter().filter(|&&e| !covered[e as usize]).count();
        let ranks = (0..rest.len()).map(|at| (std::cmp::Reverse(gain(rest[at])), at));
        let (gain, at) = ranks.min().unwrap();
        if gain.0 == 0 && covered.contains(&true) {
            covered.fill(false);
        } else {
            let test = rest.remove(at);
            tests[test].iter().for_each(|&entity| covered[entity as usize] = true);
            println!("{test}");
        }
    }
}
