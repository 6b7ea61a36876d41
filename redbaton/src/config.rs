//! Everything that a URL says. No message from here quotes a part that could be a password.

use std::time::Duration;

use redis::{ConnectionInfo, IntoConnectionInfo, ProtocolVersion};
use url::Url;

use crate::clock::{millis_within, parse_duration};
use crate::error::{Error, Result, invalid};

pub(crate) const MIN_LEASE: Duration = Duration::from_millis(100);
pub(crate) const DEFAULT_LEASE: Duration = Duration::from_secs(10);
const DEFAULT_OVERLAP: Duration = Duration::from_secs(5);
const LONGEST_SETTING: Duration = Duration::from_secs(3600);
const SENTINEL_PORT: u16 = 26379;

const SCHEMES: &str = "redis://, rediss://, valkey://, valkeys://, unix:// or redis+sentinel://";
const PARAMETERS: &str = "namespace, max_lease, failover_overlap, tls_ca, tls_cert, tls_key, \
                          sentinel_username, sentinel_password, without_info and without_time";

pub(crate) struct Config {
    pub(crate) target: Target,
    pub(crate) tls: TlsFiles,
    pub(crate) namespace: String,
    pub(crate) max_lease: Duration,
    pub(crate) failover_overlap: Duration,
    pub(crate) without_info: bool,
    pub(crate) without_time: bool,
}

pub(crate) enum Target {
    /// One server, or any node of a cluster.
    Server(ConnectionInfo),
    /// `primary` has the right settings but a Sentinel's address.
    Sentinel { sentinels: Vec<ConnectionInfo>, service: String, primary: ConnectionInfo },
    #[cfg(feature = "memory")]
    Memory(redbaton_memory::Server),
}

#[derive(Default)]
pub(crate) struct TlsFiles {
    pub(crate) ca: Option<String>,
    pub(crate) cert: Option<String>,
    pub(crate) key: Option<String>,
}

impl Config {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (url, hosts) = split_hosts(text.trim())?;
        let mut parameters = Parameters(url.query_pairs().into_owned().collect());
        let has_secret = |(name, _): &(String, String)| name.to_ascii_lowercase().contains("pass");
        let has_secret = parameters.0.iter().any(has_secret);
        if parameters.0.iter().any(|(name, value)| value.contains('?') && !name.contains("pass")) {
            return Err(invalid!("the URL has a second ?; join its parameters with &"));
        }
        let config = Self {
            target: target(&url, &hosts, &mut parameters)?,
            tls: TlsFiles {
                ca: parameters.take("tls_ca"),
                cert: parameters.take("tls_cert"),
                key: parameters.take("tls_key"),
            },
            namespace: namespace(parameters.take("namespace"))?,
            max_lease: parameters.duration("max_lease", DEFAULT_LEASE)?,
            failover_overlap: parameters.duration("failover_overlap", DEFAULT_OVERLAP)?,
            without_info: parameters.switch("without_info")?,
            without_time: parameters.switch("without_time")?,
        };
        // RESP3 is always used, but URLs written for other clients may ask for it.
        parameters.take("protocol");
        match parameters.0.first() {
            Some(_) if has_secret => Err(invalid!(
                "a URL parameter is unknown or repeated, or a password has & in place of %26; \
                 there are {PARAMETERS}"
            )),
            // A mistyped namespace that was ignored would mean a second copy of every lock.
            Some((name, _)) => Err(invalid!(
                "the URL parameter {name:?} is unknown or repeated; there are {PARAMETERS}"
            )),
            None => Ok(config),
        }
    }

    pub(crate) fn grace(&self) -> Duration {
        self.max_lease + self.failover_overlap
    }

    pub(crate) fn database(&self) -> i64 {
        match &self.target {
            Target::Server(primary) | Target::Sentinel { primary, .. } => {
                primary.redis_settings().db()
            }
            #[cfg(feature = "memory")]
            Target::Memory(_) => 0,
        }
    }

    /// An in-process server that has lost nothing has no holder to wait for.
    pub(crate) fn starts_ready(&self) -> bool {
        match &self.target {
            Target::Server(_) | Target::Sentinel { .. } => false,
            #[cfg(feature = "memory")]
            Target::Memory(server) => server.is_pristine(),
        }
    }

    pub(crate) fn is_memory(&self) -> bool {
        !matches!(self.target, Target::Server(_) | Target::Sentinel { .. })
    }
}

struct Parameters(Vec<(String, String)>);

impl Parameters {
    fn take(&mut self, name: &str) -> Option<String> {
        let index = self.0.iter().position(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(self.0.remove(index).1)
    }

    fn duration(&mut self, name: &str, default: Duration) -> Result<Duration> {
        let Some(text) = self.take(name) else { return Ok(default) };
        let duration = parse_duration(&text).map_err(|error| invalid!("{name}: {error}"))?;
        millis_within(name, duration, MIN_LEASE, LONGEST_SETTING).map(Duration::from_millis)
    }

    fn switch(&mut self, name: &str) -> Result<bool> {
        let text = self.take(name).map(|text| text.to_ascii_lowercase());
        text.map_or(Ok(false), |text| text.parse().map_err(|_| invalid!("{name} is true or false")))
    }
}

/// Parses a URL that may list several hosts, which the URL standard does not allow.
fn split_hosts(text: &str) -> Result<(Url, Vec<Url>)> {
    let Some((scheme, rest)) = text.split_once("://") else {
        return Err(invalid!("the URL must start with {SCHEMES}"));
    };
    let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let stray_at = tail.split('=').next().is_some_and(|path| path.contains('@'));
    if stray_at && !scheme.to_ascii_lowercase().ends_with("unix") {
        return Err(invalid!(
            "the URL's password must be percent-encoded: / as %2F, ? as %3F, # as %23"
        ));
    }
    let parse = |host| Url::parse(&format!("{scheme}://{user}{host}{tail}")).map_err(bad_url);
    let hosts = hosts.split(',').map(parse).collect::<Result<Vec<_>>>()?;
    Ok((hosts[0].clone(), hosts))
}

fn target(url: &Url, hosts: &[Url], parameters: &mut Parameters) -> Result<Target> {
    match url.scheme() {
        "redis+sentinel" | "valkey+sentinel" => sentinel("redis", hosts, parameters),
        "rediss+sentinel" | "valkeys+sentinel" => sentinel("rediss", hosts, parameters),
        _ if hosts.len() > 1 => Err(invalid!(
            "the URL lists several hosts; give any one node of a cluster, or use redis+sentinel://"
        )),
        "redis" | "rediss" | "valkey" | "valkeys" => connection(url.clone()).map(Target::Server),
        "unix" | "redis+unix" | "valkey+unix" => {
            for read_by_redis in ["db", "user", "pass"] {
                parameters.0.retain(|(name, _)| name != read_by_redis);
            }
            connection(url.clone()).map(Target::Server)
        }
        #[cfg(feature = "memory")]
        "memory" => Ok(Target::Memory(match url.host_str() {
            Some(name) => redbaton_memory::Server::named(name),
            None => redbaton_memory::Server::current(),
        })),
        #[cfg(not(feature = "memory"))]
        "memory" => Err(invalid!("memory:// needs redbaton's `memory` feature")),
        _ => Err(invalid!("the URL must start with {SCHEMES}")),
    }
}

fn sentinel(scheme: &str, hosts: &[Url], parameters: &mut Parameters) -> Result<Target> {
    let url = &hosts[0];
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
    let path = path.trim_matches('/');
    let (service, database) = path.split_once('/').unwrap_or((path, ""));
    if service.is_empty() {
        return Err(invalid!("the URL names no service; write redis+sentinel://host:port/service"));
    }
    let address = |url: &Url| {
        let (host, port) = (url.host_str().unwrap_or(""), url.port().unwrap_or(SENTINEL_PORT));
        format!("{host}:{port}")
    };
    let open = |user: &str, url: &Url, database: &str| {
        let fragment = url.fragment().map_or_else(String::new, |text| format!("#{text}"));
        let text = format!("{scheme}://{user}{}/{database}{fragment}", address(url));
        connection(Url::parse(&text).map_err(bad_url)?)
    };
    let [username, password] = ["sentinel_username", "sentinel_password"].map(|name| {
        let text = parameters.take(name).unwrap_or_default();
        percent_encoding::utf8_percent_encode(&text, percent_encoding::NON_ALPHANUMERIC).to_string()
    });
    let sentinels = hosts.iter().map(|url| open(&format!("{username}:{password}@"), url, ""));
    Ok(Target::Sentinel {
        sentinels: sentinels.collect::<Result<_>>()?,
        service: service.to_owned(),
        primary: open(
            &url[url::Position::BeforeUsername..url::Position::BeforeHost],
            url,
            database,
        )?,
    })
}

fn connection(url: Url) -> Result<ConnectionInfo> {
    let info = url.into_connection_info().map_err(bad_url)?;
    let settings = info.redis_settings().clone();
    Ok(info
        .set_redis_settings(settings.set_protocol(ProtocolVersion::RESP3).set_skip_set_lib_name()))
}

fn namespace(given: Option<String>) -> Result<String> {
    let namespace = given.unwrap_or_else(|| "redbaton".to_owned());
    // Braces would move the keys in a cluster, and wildcards would spoil ACL patterns.
    let plain = |c: char| c.is_alphanumeric() || "_-.:/@".contains(c);
    if (1..=128).contains(&namespace.len()) && namespace.chars().all(plain) {
        return Ok(namespace);
    }
    Err(invalid!("a namespace is 1 to 128 letters, digits and any of _-.:/@, not {namespace:?}"))
}

fn bad_url(cause: impl std::fmt::Display) -> Error {
    invalid!("bad URL: {cause}")
}
