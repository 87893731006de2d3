//! The `isobar` command, with only the components that come with it.

fn main() -> std::process::ExitCode {
    isobar::Application::default().main()
}
