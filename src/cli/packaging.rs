//! Keeps the man page and the completions in `packaging/` true to the command line.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::args::Cli;

/// Renders one page that covers all the commands.
fn man_page() -> std::io::Result<Vec<u8>> {
    let (mut page, command) = (Vec::new(), Cli::command());
    let man = Man::new(command.clone()).source("lapsed");
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    page.extend(b".SH COMMANDS\n");
    for subcommand in command.get_subcommands() {
        let about = subcommand.get_about().unwrap_or_default();
        page.extend(format!(".SS lapsed {}\n{about}\n", subcommand.get_name()).bytes());
        let mut options = Vec::new();
        Man::new(subcommand.clone().disable_help_flag(true))
            .render_options_section(&mut options)?;
        page.extend(String::from_utf8_lossy(&options).replace(".SH OPTIONS\n", "").bytes());
    }
    let codes = command.get_after_help().unwrap_or_default();
    page.extend(
        format!(
            ".SH EXIT STATUS\n{codes}\n.SH SEE ALSO\nThe manual, in /usr/share/doc/lapsed/docs\n"
        )
        .bytes(),
    );

    // Each section begins by defining the apostrophe.
    let mut seen = std::collections::HashSet::new();
    let lines = page.split_inclusive(|byte| *byte == b'\n');
    Ok(lines
        .filter(|line| {
            !(line.starts_with(b".ie ") || line.starts_with(b".el ")) || seen.insert(*line)
        })
        .flatten()
        .copied()
        .collect())
}

fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "lapsed", &mut script);
    script
}

#[test]
fn the_generated_files_are_current() {
    for (name, expected) in [
        ("lapsed.1", man_page().unwrap()),
        ("lapsed.bash", completions(Shell::Bash)),
        ("lapsed.zsh", completions(Shell::Zsh)),
        ("lapsed.fish", completions(Shell::Fish)),
    ] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("packaging/generated").join(name);
        if std::env::var_os("REGENERATE").is_some() {
            std::fs::write(&path, &expected).unwrap();
        }
        assert!(
            std::fs::read(&path).unwrap() == expected,
            "{name} is stale; run REGENERATE=1 cargo test --lib"
        );
    }
}
