//! The `isobar` command, with only the components that come with it.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    isobar::Application::default().main()
}
