//! Each script in `examples/`, as its comment says to run it, against an answer that is known from
//! elsewhere. `examples/embed.rs` holds its own test.

use std::process::Command;

#[track_caller]
fn whisk(arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_whisk"));
    let ended = command.args(arguments).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    String::from_utf8(ended.stdout).unwrap()
}

/// The numbers on the rest of the line that holds `phrase`.
#[track_caller]
fn numbers_after(output: &str, phrase: &str) -> Vec<f64> {
    let (_, rest) = output.split_once(phrase).unwrap_or_else(|| panic!("no `{phrase}` in:\n{output}"));
    let words = rest.lines().next().unwrap().split([' ', ',', '[', ']', ')']);
    words.filter_map(|word| word.parse().ok()).collect()
}

#[track_caller]
fn assert_near(output: &str, phrase: &str, known: &[f64], tolerance: f64) {
    let found = numbers_after(output, phrase);
    let is_near = found.iter().zip(known).all(|(found, known)| (found - known).abs() <= tolerance);
    assert!(found.len() == known.len() && is_near, "`{phrase}` is not near {known:?} in:\n{output}");
}

#[test]
fn the_figure_of_eight_closes_and_keeps_its_energy() {
    let output = whisk(&["examples/nbody.wk"]);
    assert_near(&output, "energy", &[-1.28714; 2], 1e-5);
    assert_near(&output, "distance from the start", &[0.0], 1e-5);
}

#[test]
fn conjugate_gradients_agrees_with_the_fourier_series() {
    let pi = std::f64::consts::PI;
    let term = |k: f64| (k * pi / 2.0).sin() / (k.powi(3) * (k * pi / 2.0).cosh());
    let centre = 0.125 - 4.0 / pi.powi(3) * (1..20).map(|k| term(k.into())).sum::<f64>();
    let output = whisk(&["examples/conjugate_gradients.wk"]);
    assert_near(&output, "relative residual", &[0.0], 2e-10);
    assert_near(&output, "u at the centre", &[centre], 1e-5);
}

#[test]
fn the_rules_for_pairs_remove_the_nests_and_keep_the_answer() {
    for (options, depth) in [(&[][..], 2), (&["--rules", "examples/pairs.rules"], 1)] {
        let output = whisk(&[&["examples/pairs.wk", "n=5000"], options].concat());
        assert_near(&output, "gini", &[0.5, 1.0], 2e-3);
        let show = ["show", "examples/pairs.wk", "inequality(incomes)", "n=2", "--json"];
        let report: serde_json::Value = whisk(&[&show, options].concat()).parse().unwrap();
        assert_eq!(report["depth"], depth);
    }
}

#[test]
fn the_fit_has_the_certified_values_of_misra1a() {
    let output = whisk(&["examples/fit.wk"]);
    assert_near(&output, "capacity", &[2.3894212918e2, 2.7070075241], 1e-5);
    assert_near(&output, "affinity", &[5.5015643181e-4, 7.2668688436e-6], 2e-11);
}

#[test]
fn the_network_learns_the_sine() {
    let output = whisk(&["examples/network.wk"]);
    assert_near(&output, "between the samples", &[0.0], 0.01);
    assert_near(&output, "is about", &[1f64.sin()], 0.01);
}

#[test]
fn the_greeks_are_those_of_the_textbook() {
    let (d1, d2) = (0.35f64, 0.15);
    let cdf = |x: f64| (1.0 + libm::erf(x / 2f64.sqrt())) / 2.0;
    let vega = 100.0 * (-d1 * d1 / 2.0).exp() / std::f64::consts::TAU.sqrt();
    let rho = 100.0 * (-0.05f64).exp() * cdf(d2);
    let known = [100.0 * cdf(d1) - rho, cdf(d1), vega, rho, -0.1 * vega - 0.05 * rho];
    let output = whisk(&["examples/options.wk"]);
    assert_near(&output, "Black-Scholes", &known, 1e-4);
    let simulated = numbers_after(&output, "Monte Carlo");
    assert_eq!(simulated.len(), known.len());
    assert!(simulated.iter().zip(known).all(|(found, known)| (found / known - 1.0).abs() < 0.01), "{output}");
}

#[test]
fn the_first_temperatures_are_recovered() {
    let output = whisk(&["examples/heat.wk"]);
    assert_near(&output, "off by up to", &[0.0], 1e-4);
    assert_near(&output, "1 to 4:", &[1.0, 0.5, 0.0, 0.3], 1e-3);
}

#[test]
fn the_script_in_the_readme_prints_what_stands_below_it() {
    let blocks: Vec<&str> = include_str!("../README.md").split("```").skip(1).step_by(2).collect();
    let (script, transcript) = (blocks[1], blocks[2]);
    let output = whisk(&["-e", script]);
    assert_near(&output, "rate", &[0.7], 0.01);
    assert!(transcript.contains(&format!("$ whisk decay.wk\n{output}$")), "{output}");
}
