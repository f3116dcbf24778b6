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
