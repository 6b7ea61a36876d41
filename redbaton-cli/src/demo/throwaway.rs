//! A private server that lasts as long as the demo.

use std::io;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio::time::sleep;
use url::Url;

const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];
const SOCKET: &str = "socket";
const START_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Throwaway {
    pub program: &'static str,
    pub url: String,
    process: Child,
    dir: TempDir,
}

impl Throwaway {
    /// Starts the first server on `PATH`, if there is one. It opens no port.
    pub(super) async fn start() -> io::Result<Option<Self>> {
        let found = PROGRAMS.into_iter().find_map(|name| Some((name, which::which(name).ok()?)));
        let Some((program, path)) = found else { return Ok(None) };

        let dir = TempDir::with_prefix("redbaton-")?;
        let socket = Url::from_file_path(dir.path().join(SOCKET)).expect("the path is absolute");
        let process = Command::new(path)
            .args(["--port", "0", "--unixsocket", SOCKET, "--unixsocketperm", "700", "--save", ""])
            .current_dir(&dir)
            // Ctrl-C is for the demo, which closes its clients first.
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn()?;
        let mut server = Self { program, url: format!("unix://{}", socket.path()), process, dir };
        server.wait_until_ready().await?;
        Ok(Some(server))
    }

    async fn wait_until_ready(&mut self) -> io::Result<()> {
        let started = Instant::now();
        while let Err(error) = UnixStream::connect(self.dir.path().join(SOCKET)) {
            let hopeless = error.kind() == io::ErrorKind::InvalidInput;
            if hopeless || self.process.try_wait()?.is_some() || started.elapsed() > START_LIMIT {
                let message = format!("{} did not start ({error}); try --url", self.program);
                return Err(io::Error::other(message));
            }
            sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    }
}

impl Drop for Throwaway {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
