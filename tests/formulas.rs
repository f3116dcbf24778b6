//! Optimization keeps the value of each line of `formulas.txt`: what fusion, products and interchange
//! apply to, and near misses. The data are small whole numbers, so every order of a sum is exact.

mod support;

use support::Captured;
use whisk::session::Engine;

#[test]
fn optimized_formulas_agree_with_the_interpreter() {
    let mut engines = [Engine::Interpreter, Engine::Optimized].map(Captured::new);
    for (formula, keyword) in itertools::iproduct!(include_str!("formulas.txt").lines(), ["fn", "fast fn"]) {
        let script = format!(
            "{keyword} f(a, b, x, y, s, n, m) = {formula}
            fn whole(v) = floor(v * 9.0) - 3.0
            for size in [[0, 0], [0, 3], [3, 0], [1, 1], [5, 3], [20, 37]] {{
                (n, m) = (size[0], size[1])
                (a, b) = (whole(rand(n, m, seed = 1)), whole(rand(m, n, seed = 2)))
                print(f(a, b, whole(rand(n, seed = 3)), whole(rand(n, seed = 4)), 2.0, n, m))
            }}"
        );
        let [wanted, got] = engines.each_mut().map(|engine| {
            let (output, outcome) = engine.run(&script);
            outcome.unwrap_or_else(|error| panic!("{keyword}: {formula}: {error}"));
            // The sign of a sum of zeros depends on its order.
            output.replace("-0.0", "0.0")
        });
        assert_eq!(wanted, got, "{keyword}: {formula}");
    }
}
