//! The real binary on a pseudo-terminal, with an emulator for the screen.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rexpect::process::PtyProcess;

use super::*;

/// Only so that a test that would hang fails instead.
const PATIENCE: Duration = Duration::from_secs(120);

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";

struct Terminal {
    process: PtyProcess,
    keyboard: File,
    output: Receiver<Vec<u8>>,
    screen: vt100::Parser,
}

impl Terminal {
    fn open(folder: &Folder, variables: &[(&str, &str)]) -> Terminal {
        let mut command = Command::new(env!("CARGO_BIN_EXE_whisk"));
        command.current_dir(folder.0.path()).env_clear().env("HOME", folder.0.path()).env("TERM", "xterm");
        command.envs(variables.iter().copied());
        let process = PtyProcess::new(command).unwrap();
        let (keyboard, mut display) =
            (process.get_file_handle().unwrap(), process.get_file_handle().unwrap());
        let (sender, output) = channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = display.read(&mut buffer) {
                _ = sender.send(buffer[..length].to_vec());
            }
        });
        let screen = vt100::Parser::new(200.try_into().unwrap(), 80.try_into().unwrap(), 0);
        let mut terminal = Terminal { process, keyboard, output, screen };
        terminal.ends_with("leave.\nwhisk>");
        terminal
    }

    fn press(&mut self, keys: &str) -> &mut Terminal {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    fn text(&self) -> String {
        self.screen.screen().contents().lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    fn wait(&mut self, wanted: &str, is_there: impl Fn(&Terminal) -> bool) -> &mut Terminal {
        while !is_there(self) {
            let Ok(bytes) = self.output.recv_timeout(PATIENCE) else {
                panic!("no `{wanted}` in:\n{}", self.text())
            };
            self.screen.process(&bytes);
        }
        self
    }

    #[track_caller]
    fn ends_with(&mut self, end: &str) -> &mut Terminal {
        self.wait(end, |terminal| terminal.text().trim_end().ends_with(end))
    }

    /// Types a line, and waits for the prompt after its answer.
    #[track_caller]
    fn enter(&mut self, line: &str, answer: &str) -> &mut Terminal {
        self.press(line).press("\r").ends_with(&format!("{answer}\nwhisk>"))
    }

    /// Checks the line that Tab makes of some keys, and drops it.
    #[track_caller]
    fn completes(&mut self, keys: &str, line: &str) {
        self.press(keys).press("\t").ends_with(&format!("whisk> {line}")).press(CTRL_C).ends_with("\nwhisk>");
    }

    /// The cell so many columns to the left of the cursor.
    fn cell(&self, back: u16) -> &vt100::Cell {
        let (row, column) = self.screen.screen().cursor_position();
        self.screen.screen().cell(row, column - back).unwrap()
    }
}

#[test]
fn ctrl_d_leaves_with_success_even_after_an_error() {
    let mut terminal = Terminal::open(&Folder::new(), &[]);
    terminal.enter(":nonsense", "lists them").press(CTRL_D);
    assert!(format!("{:?}", terminal.process.wait().unwrap()).ends_with(", 0)"));
}

#[test]
fn tab_completes_names_fields_commands_rules_options_and_paths() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder, &[]);
    terminal.enter("model = (layer = (weights = 1, bias = 2), rate = 3); fn energy(v) = v; 0", "0");
    let cases = [
        ("1 + chol", "1 + cholesky"),
        ("ener", "energy"),
        ("model.layer.w", "model.layer.weights"),
        ("0..mod", "0..model"),
        ("fn f(velocity) = velo", "fn f(velocity) = velocity"),
        (":egr", ":egraph"),
        (":show ener", ":show energy"),
        (":whynot fuse_rea", ":whynot fuse_read"),
        (":rules off stren", ":rules off strength"),
        (":set fast", ":set fast-math"),
        (":load scr", ":load script.wk"),
        ("import \"scr", "import \"script.wk"),
    ];
    cases.into_iter().for_each(|(keys, line)| terminal.completes(keys, line));
    terminal
        .press("arg\t")
        .ends_with("whisk> arg")
        .wait("a list", |terminal| terminal.text().contains("argmax   argmin   argsort"));
}

#[test]
fn an_open_call_shows_its_signature() {
    let mut terminal = Terminal::open(&Folder::new(), &[]);
    terminal.enter("fn area(width, height: float) = width * height; 0", "0");
    terminal.press("area(1, ").ends_with("# fn area(width, height: float)");
    terminal.press("clamp(").ends_with("# clamp(x, lo, hi)");
    terminal.enter("5, 0, 2))", "whisk> area(1, clamp(5, 0, 2))\n2.0");
}

#[test]
fn typing_is_coloured_and_brackets_are_matched() {
    let mut terminal = Terminal::open(&Folder::new(), &[]);
    terminal
        .press("not (a[1])")
        .ends_with("(a[1])")
        .wait("a marked bracket", |terminal| terminal.cell(6).underline());
    let colors = [10, 5, 3].map(|back| terminal.cell(back).fgcolor());
    assert_eq!(colors, [vt100::Color::Idx(5), vt100::Color::Default, vt100::Color::Idx(6)]);
    assert!(!terminal.cell(4).underline());
}

#[test]
fn no_color_is_obeyed() {
    let mut terminal = Terminal::open(&Folder::new(), &[("NO_COLOR", "1")]);
    terminal.enter(":why sum(0..3) + oops", "╯").enter("k = 1; 0", "0").enter(":why k * 8", "}");
    let screen = terminal.screen.screen();
    let mut cells = (0..30).flat_map(|row| (0..80).map(move |column| screen.cell(row, column).unwrap()));
    assert!(cells.all(|cell| cell.fgcolor() == vt100::Color::Default && !cell.bold()));
}

#[test]
fn a_block_is_indented_and_comes_back_whole_from_the_history() {
    let folder = Folder::new();
    let block = "whisk> for i in 0..2 {\n    if i > 0 {\n        print(i)\n    }\n}";
    let mut terminal = Terminal::open(&folder, &[]);
    terminal.enter("for i in 0..2 {\rif i > 0 {\rprint(i)\r}\r}", &format!("{block}\n1")).press(CTRL_D);
    terminal.process.wait().unwrap();
    Terminal::open(&folder, &[]).press(UP).ends_with(block);
    assert!(folder.0.path().join(".local/state/whisk/history").exists() || cfg!(target_os = "macos"));
}

#[test]
fn a_paste_runs_whole_and_stops_at_a_failure() {
    let mut terminal = Terminal::open(&Folder::new(), &[]);
    let paste = |text: &str| format!("\x1b[200~{text}\x1b[201~");
    let script = "x = f(2)\r\rfn f(a) {\r\tif a > 1 { a * 10 }\r\telse { 0 }\r}\r:type x\rx";
    terminal.enter(&paste(script), "x\nint\n20");
    terminal.enter(&paste("whisk> y = [1,\r2]\rwhisk> sum(y) + x\r99\r"), "\n23");
    terminal.enter(&paste(":type oops\rx = 0"), "╯").enter("x", "whisk> x\n20");
}

#[test]
fn lines_that_are_typed_ahead_are_not_lost() {
    Terminal::open(&Folder::new(), &[]).enter("a = 1\rb = a + 1\rb * 21", "\n42");
}

#[test]
fn ctrl_c_drops_what_was_typed() {
    let mut terminal = Terminal::open(&Folder::new(), &[]);
    terminal.press("x = [1,\r2").ends_with("2").press(CTRL_C).ends_with("\nwhisk>").enter("7", "whisk> 7\n7");
}

#[test]
fn ctrl_c_stops_any_work_under_its_spinner_and_changes_nothing() {
    let mut terminal = Terminal::open(&Folder::new(), &[]);
    terminal.enter("fn walk(n, k) = if n == 0 { 3 * k + 1 } else { walk(n - 1, walk(n - 1, k)) }; 0", "0");
    terminal.enter("x = [1, 2]; m = ones(1000, 1000); 1", "1");
    let endless = [
        "while true { x[0] = x[0] * 3 + 1 }",
        "x[0] = walk(500, 1)",
        "x[0] = int(sum(sin(i) for i in 0..10 ^ 16))",
        "while true { m = m @ m / 1000; x[0] = 0 }",
        ":time sum(sin(i) for i in 0..10 ^ 16)",
    ];
    for statement in endless {
        terminal.press(statement).press("\r").ends_with("s  (Ctrl-C to stop)");
        terminal.press(CTRL_C).ends_with("\nwhisk>");
        assert!(
            terminal.text().contains("error: interrupted") && !terminal.text().contains("Ctrl-C to stop")
        );
        terminal.enter("x", "whisk> x\n[1, 2]");
    }
}
