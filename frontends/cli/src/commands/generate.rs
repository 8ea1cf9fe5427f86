//! `edgerun generate`: the manual page and the shells' completions, from the definition of the command line.

use std::io::{self, Write};

use clap::{Args, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::failure::Failure;

#[derive(Args)]
pub struct GenerateArguments {
    /// The manual page, or the completions for a shell
    what: Generated,
}

#[derive(Clone, Copy, ValueEnum)]
enum Generated {
    Man,
    Bash,
    Fish,
    Zsh,
}

pub fn generate(arguments: &GenerateArguments, mut definition: clap::Command) -> Result<(), Failure> {
    let mut text = Vec::new();
    let shell = match arguments.what {
        Generated::Man => None,
        Generated::Bash => Some(Shell::Bash),
        Generated::Fish => Some(Shell::Fish),
        Generated::Zsh => Some(Shell::Zsh),
    };
    match shell {
        Some(shell) => clap_complete::generate(shell, &mut definition, "edgerun", &mut text),
        None => manual(definition, &mut text).expect("a vector takes any bytes"),
    }
    match io::stdout().write_all(&text) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::unwritable("standard output", error)),
        _ => Ok(()),
    }
}

/// One page, with a section for each command but `run`, whose options are those at the top.
fn manual(definition: clap::Command, text: &mut Vec<u8>) -> io::Result<()> {
    let page = Man::new(definition.clone());
    [Man::render_title, Man::render_name_section, Man::render_synopsis_section, Man::render_options_section]
        .into_iter()
        .try_for_each(|render| render(&page, text))?;
    for command in definition.get_subcommands().filter(|command| command.get_name() != "run") {
        writeln!(
            text,
            ".SH \"EDGERUN {}\"\n{}",
            command.get_name().to_uppercase(),
            command.get_about().unwrap_or_default()
        )?;
        let mut options = Vec::new();
        Man::new(command.clone()).render_options_section(&mut options)?;
        text.extend(String::from_utf8_lossy(&options).replace("\n.SH ", "\n.SS ").bytes());
    }
    Ok(())
}
