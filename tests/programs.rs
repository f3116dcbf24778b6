//! Runs each script in `tests/programs/` in every mode, as a test of its own. Its comments say what must
//! happen; `docs/testing.md` lists them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use libtest_mimic::{Arguments, Failed, Trial};
use regex_lite::Regex;
use serde_json::Value;
use wait4::Wait4;

const MODES: [(&str, &[&str]); 6] = [
    ("interpret", &["--interpret"]),
    ("O0", &["-O0"]),
    ("serial", &["--threads", "1"]),
    ("narrow", &["--vector-bits", "128"]),
    ("medium", &["--vector-bits", "256"]),
    ("default", &[]),
];

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs");
    let mut trials = vec![];
    for path in scripts(&root) {
        let name = path.strip_prefix(&root).unwrap().with_extension("").display().to_string();
        let case = Case { source: fs::read_to_string(&path).unwrap(), path };
        for (mode, options) in
            MODES.into_iter().filter(|(mode, _)| *mode != "interpret" || case.directive("large").is_none())
        {
            let case = case.clone();
            trials.push(Trial::test(format!("{name}::{mode}"), move || case.runs(options)));
        }
        if case.source.contains("# show") {
            trials.push(Trial::test(format!("{name}::shape"), move || case.has_its_shapes()));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// A file whose name starts with `_` is only imported.
fn scripts(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let is_case = |path: &Path| {
        path.extension().is_some_and(|e| e == "wk")
            && !path.file_name().unwrap().to_str().unwrap().starts_with('_')
    };
    paths
        .into_iter()
        .flat_map(
            |path| {
                if path.is_dir() { scripts(&path) } else { Vec::from_iter(is_case(&path).then_some(path)) }
            },
        )
        .collect()
}

#[derive(Clone)]
struct Case {
    path: PathBuf,
    source: String,
}

struct Outcome {
    status: Option<i32>,
    output: String,
    messages: String,
    peak_mib: f64,
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), Failed> {
    if holds { Ok(()) } else { Err(fault().into()) }
}

impl Case {
    fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    /// The number of the line with `# name` or `# name: text`, and that text.
    fn directive(&self, name: &str) -> Option<(usize, &str)> {
        let pattern = Regex::new(&format!("# {name}(?::(.*))?$")).unwrap();
        let found =
            self.source.lines().zip(1..).find_map(|(line, number)| Some((number, pattern.captures(line)?)));
        found.map(|(number, captures)| (number, captures.get(1).map_or("", |text| text.as_str().trim())))
    }

    /// Runs `whisk` in a scratch copy of the case's folder.
    fn whisk(&self, arguments: &[&str]) -> Outcome {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, output, messages) =
            (scratch.path().join("case"), scratch.path().join("out"), scratch.path().join("err"));
        copy_folder(self.path.parent().unwrap(), &folder);
        let mut command = Command::new(env!("CARGO_BIN_EXE_whisk"));
        command.args(arguments).current_dir(&folder).stdin(Stdio::null());
        let ended = command
            .stdout(File::create(&output).unwrap())
            .stderr(File::create(&messages).unwrap())
            .spawn()
            .unwrap()
            .wait4()
            .unwrap();
        let [output, messages] = [output, messages].map(|path| fs::read_to_string(path).unwrap());
        Outcome {
            status: ended.status.code(),
            output,
            messages,
            peak_mib: ended.rusage.maxrss as f64 / f64::from(1 << 20),
        }
    }

    fn runs(&self, options: &[&str]) -> Result<(), Failed> {
        let Outcome { status, output, messages, peak_mib } =
            self.whisk(&[&["run", self.name()], options].concat());
        let error = self.directive("error");
        require(status == Some(error.is_some().into()), || format!("exit status {status:?}: {messages}"))?;
        error.map_or(Ok(()), |(line, texts)| self.reports(&messages, line, texts))?;
        let limit = self
            .directive("memory")
            .filter(|_| options.is_empty())
            .map_or(f64::INFINITY, |(_, mib)| mib.parse().unwrap());
        require(peak_mib <= limit, || format!("peak memory {peak_mib:.0} MiB"))?;
        let tolerance = self.directive("tolerance").map_or(0.0, |(_, text)| text.parse().unwrap());
        let wanted: Vec<&str> = self
            .source
            .lines()
            .filter_map(|line| line.split_once("#>"))
            .map(|(_, text)| text.strip_prefix(' ').unwrap_or(text))
            .collect();
        for (wanted, got) in wanted.iter().zip(output.lines()) {
            require(same_line(wanted, got, tolerance), || format!("expected {wanted:?}, got {got:?}"))?;
        }
        require(wanted.len() == output.lines().count(), || {
            format!("expected {} lines, got:\n{output}", wanted.len())
        })
    }

    fn reports(&self, messages: &str, line: usize, texts: &str) -> Result<(), Failed> {
        require(messages.contains(&format!("{}:{line}:", self.name())), || {
            format!("the message does not point at line {line}: {messages}")
        })?;
        let unquoted = messages.replace(self.source.lines().nth(line - 1).unwrap().trim(), "");
        texts.split('|').try_for_each(|text| {
            require(unquoted.contains(text.trim()), || format!("the message lacks {text:?}: {messages}"))
        })
    }

    fn has_its_shapes(&self) -> Result<(), Failed> {
        for captures in
            Regex::new(r"# show(?: without (\w+))?: (.*) => (.*)").unwrap().captures_iter(&self.source)
        {
            let without = captures.get(1).map(|name| ["--without", name.as_str()]);
            let outcome = self.whisk(
                &[
                    &["show", self.name(), &captures[2], "--json"][..],
                    without.as_ref().map_or(&[], |both| both),
                ]
                .concat(),
            );
            let report: Value = serde_json::from_str(&outcome.output).map_err(|_| outcome.messages)?;
            captures[3].split(',').try_for_each(|claim| {
                require(holds(claim, &report), || format!("{}: `{claim}` fails in {report}", &captures[2]))
            })?;
        }
        Ok(())
    }
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &target)
        } else {
            _ = fs::copy(entry.path(), target).unwrap()
        }
    }
}

/// A claim such as `ops.exp <= 1` or `library has gemm`. A missing count is 0.
fn holds(claim: &str, report: &Value) -> bool {
    let [key, relation, wanted] = claim.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("malformed claim `{claim}`")
    };
    let (table, entry) = key.split_once('.').map_or((key, None), |(table, entry)| (table, Some(entry)));
    let table = report.get(table).unwrap_or_else(|| panic!("the report has no `{table}`"));
    let count =
        || entry.map_or(table, |entry| &table[entry]).as_u64().unwrap_or(0).cmp(&wanted.parse().unwrap());
    match relation {
        "has" | "lacks" => table.as_array().unwrap().iter().any(|item| item == wanted) == (relation == "has"),
        "==" => count().is_eq(),
        "<=" => count().is_le(),
        ">=" => count().is_ge(),
        _ => panic!("malformed claim `{claim}`"),
    }
}

/// Numbers compare by value and by kind: `1` is not `1.0`, nor `0.0` `-0.0`.
fn same_line(wanted: &str, got: &str, tolerance: f64) -> bool {
    let word = Regex::new(r"-?[\w.]+(?:[-+]\d+)?|.").unwrap();
    let [wanted, got] = [wanted, got]
        .map(|line| word.find_iter(line.trim_end()).map(|found| found.as_str()).collect::<Vec<_>>());
    let float =
        |text: &str| text.parse::<f64>().ok().filter(|x| x.is_finite() && text.parse::<i128>().is_err());
    let same = |(wanted, got): (&&str, &&str)| match (float(wanted), float(got)) {
        (Some(a), Some(b)) => {
            a.to_bits() == b.to_bits() || (tolerance > 0.0 && (a - b).abs() <= tolerance * a.abs().max(1.0))
        }
        _ => wanted == got,
    };
    wanted.len() == got.len() && wanted.iter().zip(&got).all(same)
}
