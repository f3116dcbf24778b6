//! Every built-in rule passes the tester that users' rules must pass, and fires on some program.

use std::fs;
use std::io::sink;
use std::path::Path;

use itertools::Itertools;
use regex_lite::Regex;
use whisk::optimize::{Rule, RuleSet};
use whisk::session::{Mode, Options, Session};

#[test]
fn every_rule_is_sound() {
    let refused = RuleSet::default().iter().filter_map(|rule| rule.test().err()).join("\n");
    assert!(refused.is_empty(), "{refused}");
}

#[test]
fn every_rule_has_its_own_name_and_a_reason() {
    let (rules, session) = (RuleSet::default(), session());
    assert_eq!(rules.iter().map(|rule| rule.name()).duplicates().join(", "), "");
    let lacks_reason = |rule: &&Rule| !rule.documentation(session.sources()).starts_with('#');
    assert_eq!(rules.iter().map(AsRef::as_ref).filter(lacks_reason).map(Rule::name).join(", "), "");
}

/// Most rules fire on their own left side. Any other needs a claim, which `programs.rs` checks.
#[test]
fn every_rule_fires() {
    let claimed = claimed_rules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs"));
    let mut session = session();
    let idle = RuleSet::default()
        .iter()
        .filter(|rule| !claimed.contains(&rule.name().to_string()))
        .filter(|rule| !fires_on_its_left_side(rule, &mut session))
        .map(|rule| rule.name())
        .join(", ");
    assert!(idle.is_empty(), "these need a case that claims `rules.NAME >= 1`: {idle}");
}

fn session() -> Session {
    Session::new(Options { threads: Some(1), ..Options::default() }, sink()).unwrap()
}

/// The rules that some case says will fire while no rule is switched off.
fn claimed_rules(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| claimed_rules(&entry.unwrap().path())).collect();
    }
    if path.extension().is_none_or(|extension| extension != "wk") {
        return vec![];
    }
    let source = fs::read_to_string(path).unwrap();
    let claims = source.lines().filter_map(|line| line.split_once("# show: ")?.1.rsplit_once(" => "));
    claims
        .flat_map(|(_, claims)| claims.split(','))
        .filter_map(|claim| match claim.split_whitespace().collect_tuple()? {
            (key, ">=" | "==", count) if count != "0" => key.strip_prefix("rules.").map(String::from),
            _ => None,
        })
        .collect()
}

fn fires_on_its_left_side(rule: &Rule, session: &mut Session) -> bool {
    // An untyped variable may not suit every type, and then that witness does not compile.
    ["int", "float", "bool"].into_iter().any(|untyped| {
        let Some(Witness { definition, call }) = Witness::of(rule.text(session.sources()), untyped) else {
            return false;
        };
        let report =
            session.run_text("witness", &definition, Mode::Keep).and_then(|()| session.report(&call));
        report.is_ok_and(|report| report["rules"][rule.name().as_str()].as_u64() >= Some(1))
    })
}

/// A function whose body is a rule's left side, and a call of it.
///
/// `rule r(x: int, k: const int): x * k => ..` gives `fn witness(x) { k = 8; x * k }` and `witness(3)`.
struct Witness {
    definition: String,
    call: String,
}

impl Witness {
    /// `None` for a rule that is matched in Rust.
    fn of(rule: &str, untyped: &str) -> Option<Witness> {
        let parts = Regex::new(r"^(fast )?rule \w+\((.*?)\): (.*) <?=> ").unwrap().captures(rule)?;
        let (mut parameters, mut arguments, mut bindings) = (vec![], vec![], String::new());
        for variable in parts[2].split(", ") {
            let (name, ty) = variable.split_once(": ").unwrap_or((variable, untyped));
            match ty {
                "const int" => bindings += &format!("{name} = 8; "),
                "const float" => bindings += &format!("{name} = 4.0; "),
                "fn" | "fn int" => bindings += &format!("{name} = |k| xor(k, 5); "),
                _ => {
                    parameters.push(name);
                    arguments.push(sample(ty)?);
                }
            }
        }
        let fast = parts.get(1).map_or("", |fast| fast.as_str());
        Some(Witness {
            definition: format!("{fast}fn witness({}) {{ {bindings}{} }}", parameters.join(", "), &parts[3]),
            call: format!("witness({})", arguments.join(", ")),
        })
    }
}

fn sample(ty: &str) -> Option<&'static str> {
    match ty {
        "int" => Some("3"),
        "float" => Some("1.5"),
        "bool" => Some("true"),
        _ => None,
    }
}
