//! A throw-away server process, and a client that shows replies as text.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;
use tallybit::unstable::encode_command;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_tallybit");
/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(30);

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let stop = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < stop, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(
        text.as_ref().contains(part),
        "{part:?} is not in {:?}",
        text.as_ref()
    );
}

/// A port below those that the system hands to clients, which no other test has been given.
fn free_port() -> u16 {
    static CLAIMS: std::sync::Mutex<Vec<std::net::UdpSocket>> = std::sync::Mutex::new(Vec::new());
    loop {
        let address = ("127.0.0.1", fastrand::u16(10_000..32_000));
        if let Ok(claim) = std::net::UdpSocket::bind(address)
            && TcpListener::bind(address).is_ok()
        {
            CLAIMS.lock().unwrap().push(claim);
            return address.1;
        }
    }
}

pub struct Server {
    pub port: u16,
    /// What comes before and after the flags that place the server.
    pub config_file: Option<PathBuf>,
    pub flags: Vec<String>,
    dir: tempfile::TempDir,
    process: Option<Child>,
}

impl Server {
    /// One that has not been started.
    pub fn new(flags: &str) -> Self {
        let flags = flags.split_whitespace().map(String::from).collect();
        Self {
            port: free_port(),
            config_file: None,
            flags,
            dir: tempfile::tempdir().unwrap(),
            process: None,
        }
    }

    pub fn started(flags: &str) -> (Self, Client) {
        let mut server = Self::new(flags);
        let client = server.start();
        (server, client)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("output")).unwrap()
    }

    pub fn pid(&self) -> i32 {
        self.process.as_ref().unwrap().id().cast_signed()
    }

    pub fn spawn(&mut self) {
        self.kill();
        let output = std::fs::File::create(self.path("output")).unwrap();
        let mut command = Command::new(PROGRAM);
        command.args(&self.config_file).args([
            "--port",
            &self.port.to_string(),
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--dir",
        ]);
        command
            .arg(self.dir.path())
            .args(&self.flags)
            .stdout(output.try_clone().unwrap())
            .stderr(output);
        self.process = Some(command.spawn().unwrap());
    }

    /// Kills it if it is running, starts it, and waits until it has loaded its data.
    pub fn start(&mut self) -> Client {
        self.spawn();
        wait_until(|| {
            assert!(
                self.process.as_mut().unwrap().try_wait().unwrap().is_none(),
                "{}",
                self.log()
            );
            self.log().contains("Ready to accept connections")
        });
        self.client()
    }

    /// The output of a start that has to fail.
    pub fn refusal(&mut self) -> String {
        self.spawn();
        assert_eq!(self.exit().code(), Some(1), "{}", self.log());
        self.log()
    }

    pub fn exit(&mut self) -> ExitStatus {
        let process = self.process.as_mut().unwrap();
        wait_until(|| process.try_wait().unwrap().is_some());
        process.wait().unwrap()
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.pid())])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Stops the process until it gets `CONT`. Its threads may run on for a moment after the signal.
    pub fn freeze(&self) {
        self.signal("STOP");
        wait_until(|| {
            let mut threads = std::fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap();
            threads.all(|thread| {
                std::fs::read_to_string(thread.unwrap().path().join("status"))
                    .is_ok_and(|text| text.contains("T (stopped)"))
            })
        });
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub fn limit(&self, resource: rlimit::Resource, soft: u64) {
        let mut old_soft = 0;
        let mut hard = 0;
        rlimit::prlimit(self.pid(), resource, None, Some((&mut old_soft, &mut hard))).unwrap();
        rlimit::prlimit(self.pid(), resource, Some((soft.min(hard), hard)), None).unwrap();
    }

    /// A number from the kernel's account of the process, such as `Threads`, or `VmHWM` in KiB.
    pub fn status(&self, field: &str) -> usize {
        let text = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = text.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// A client that has sent a command, and is now counted among the blocked.
    pub fn blocked(&self, command: &str) -> Client {
        let mut client = self.client();
        let mut observer = self.client();
        let count = observer.info_number("blocked_clients");
        client.send(command);
        observer.wait_for("blocked_clients", &(count + 1).to_string());
        client
    }

    pub fn client(&self) -> Client {
        Client::connect(self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Client(pub BufReader<TcpStream>);

impl Client {
    pub fn connect(port: u16) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    /// Sends an inline command.
    pub fn send(&mut self, line: &str) {
        self.write(format!("{line}\r\n")).unwrap();
    }

    pub fn try_read(&mut self) -> io::Result<Vec<u8>> {
        let mut reply = Vec::new();
        self.0.read_until(b'\n', &mut reply)?;
        let line = reply
            .strip_suffix(b"\r\n")
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        match (
            line[0],
            String::from_utf8_lossy(&line[1..]).parse::<usize>(),
        ) {
            (b'$' | b'=', Ok(len)) => {
                _ = self
                    .0
                    .by_ref()
                    .take(len as u64 + 2)
                    .read_to_end(&mut reply)?
            }
            (kind @ (b'*' | b'~' | b'>' | b'%'), Ok(len)) => {
                for _ in 0..len << u8::from(kind == b'%') {
                    reply.extend(self.try_read()?);
                }
            }
            _ => {}
        }
        Ok(reply)
    }

    /// The next reply on one line: spaces for its line ends, and `\xNN` for unprintable bytes.
    #[track_caller]
    pub fn read(&mut self) -> String {
        let show = |byte: u8| {
            if (32..127).contains(&byte) {
                char::from(byte).into()
            } else {
                format!("\\x{byte:02x}")
            }
        };
        self.try_read()
            .unwrap()
            .into_iter()
            .map(show)
            .collect::<String>()
            .replace("\\x0d\\x0a", " ")
            .trim_end()
            .into()
    }

    #[track_caller]
    pub fn call(&mut self, line: &str) -> String {
        self.send(line);
        self.read()
    }

    #[track_caller]
    pub fn call_words(&mut self, words: &[&[u8]]) -> String {
        let mut bytes = Vec::new();
        encode_command(&mut bytes, words);
        self.write(bytes).unwrap();
        self.read()
    }

    /// Checks a script whose lines are `command`, which must not fail, or `command => reply`.
    #[track_caller]
    pub fn expect(&mut self, script: &str) {
        for line in script
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            match line.split_once(" => ") {
                Some((command, reply)) => assert_eq!(self.call(command), reply, "{command}"),
                None => assert!(!self.call(line).starts_with('-'), "{line}"),
            }
        }
    }

    /// Runs inline commands in one pipeline. None may fail.
    pub fn load(&mut self, lines: impl Iterator<Item = String>) {
        let lines: Vec<_> = lines.map(|line| line + "\r\n").collect();
        self.write(lines.concat()).unwrap();
        lines
            .iter()
            .for_each(|line| assert_ne!(self.try_read().unwrap()[0], b'-', "{line}"));
    }

    /// The strings and integers in a reply, in order. Nulls are empty.
    pub fn words(&mut self, line: &str) -> Vec<String> {
        fn flatten(frame: OwnedFrame) -> Vec<String> {
            match frame {
                OwnedFrame::Array(items) => items.into_iter().flat_map(flatten).collect(),
                OwnedFrame::BulkString(text) | OwnedFrame::SimpleString(text) => {
                    vec![String::from_utf8_lossy(&text).into()]
                }
                OwnedFrame::Integer(number) => vec![number.to_string()],
                OwnedFrame::Null => vec![String::new()],
                OwnedFrame::Error(text) => panic!("{text}"),
            }
        }
        self.send(line);
        flatten(decode(&self.try_read().unwrap()).unwrap().unwrap().0)
    }

    pub fn number(&mut self, line: &str) -> i64 {
        self.words(line)[0].parse().unwrap_or(0)
    }

    /// A field of `INFO`, or nothing.
    pub fn info(&mut self, field: &str) -> String {
        let text = self.words("INFO all").remove(0);
        text.lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
            .unwrap_or_default()
            .into()
    }

    #[track_caller]
    pub fn info_number(&mut self, field: &str) -> usize {
        self.info(field).parse().unwrap()
    }

    #[track_caller]
    pub fn wait_for(&mut self, field: &str, value: &str) {
        wait_until(|| self.info(field) == value);
    }

    /// Whether the server closes the connection, whatever it sends first.
    pub fn is_closed(&mut self) -> bool {
        io::copy(&mut self.0, &mut io::sink()).map_or_else(
            |error| error.kind() == io::ErrorKind::ConnectionReset,
            |_| true,
        )
    }

    /// A value in a form that does not depend on the process that holds it.
    fn value(&mut self, key: &str) -> String {
        let sorted = |words: Vec<String>, width| {
            let mut elements: Vec<_> = words.chunks(width).map(<[_]>::to_vec).collect();
            elements.sort();
            elements
        };
        match &*self.call_words(&[b"TYPE", key.as_bytes()]) {
            "+set" => format!("{:?}", sorted(self.words(&format!("SMEMBERS {key}")), 1)),
            "+hash" => {
                let fields = sorted(self.words(&format!("HGETALL {key}")), 2);
                let deadlines: Vec<_> = fields
                    .iter()
                    .map(|field| self.call(&format!("HPEXPIRETIME {key} FIELDS 1 {:?}", field[0])))
                    .collect();
                format!("{fields:?} {deadlines:?}")
            }
            // A consumer's times are those at which a log was replayed.
            "+stream" => {
                let mut words = self.words(&format!("XINFO STREAM {key} FULL COUNT 0"));
                for at in 1..words.len() {
                    if ["seen-time", "active-time"].contains(&&*words[at - 1]) {
                        words[at].clear();
                    }
                }
                words.join(" ")
            }
            "+list" => self.call(&format!("LRANGE {key} 0 -1")),
            _ => self.call_words(&[b"DUMP", key.as_bytes()]),
        }
    }

    /// Every key's value and expiry time.
    pub fn contents(&mut self) -> BTreeMap<(usize, String), [String; 2]> {
        let mut found = BTreeMap::new();
        for db in (0..16).rev() {
            self.expect(&format!("SELECT {db}"));
            for key in self.words("KEYS *") {
                let deadline = self.call_words(&[b"PEXPIRETIME", key.as_bytes()]);
                let facts = [self.value(&key), deadline];
                found.insert((db, key), facts);
            }
        }
        found
    }
}

/// `count` clients, for which this process may need more descriptors than it has.
pub fn crowd(server: &Server, count: usize) -> Vec<Client> {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    (0..count).map(|_| server.client()).collect()
}

/// Commands that add the ids in `members` to a sorted set.
pub fn likes(key: &str, members: std::ops::Range<usize>) -> impl Iterator<Item = String> {
    let end = members.end;
    members.step_by(1000).map(move |first| {
        let pairs: String = (first..end.min(first + 1000))
            .map(|id| format!(" {id} {id}"))
            .collect();
        format!("ZADD {key}{pairs}")
    })
}
