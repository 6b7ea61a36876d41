//! A private certificate authority, and servers that want a client certificate from it.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use redbaton::blocking::Block;
use redbaton::{Client, Error};
use rig::{Port, Server, wait_until};
use tempfile::TempDir;

use crate::contest::Contest;
use crate::primitives::Primitives;
use crate::support::clients;

/// Holds `ca.pem`, and the `cert.pem` and `key.pem` that servers and clients both use.
struct Authority(TempDir);

impl Authority {
    fn new() -> Self {
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name.push(DnType::CommonName, "authority");
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let cert = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let cert = cert.signed_by(&key, &ca).unwrap();
        let authority = Self(TempDir::new().unwrap());
        for (name, pem) in [("ca", ca.pem()), ("cert", cert.pem()), ("key", key.serialize_pem())] {
            fs::write(authority.path(name), pem).unwrap();
        }
        authority
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}.pem", self.0.path().display())
    }

    fn parameters(&self, names: &[&str]) -> String {
        let pairs = names.iter().map(|name| format!("tls_{name}={}", self.path(name)));
        pairs.collect::<Vec<_>>().join("&")
    }

    /// Starts a server that has a plain port too, for the rig.
    fn serve(&self, tls: &Port, config: &str, args: &[&str]) -> Server {
        let [ca, cert, key] = ["ca", "cert", "key"].map(|name| self.path(name));
        let config = format!(
            "tls-port {}\ntls-ca-cert-file {ca}\ntls-cert-file {cert}\ntls-key-file {key}\n\
             tls-replication yes\nrepl-diskless-sync-delay 0\n{config}",
            tls.number()
        );
        Server::configured(Port::reserve(), &config, args)
    }
}

#[test]
fn a_private_ca_and_a_client_certificate_are_used_and_needed() {
    let (authority, port) = (Authority::new(), Port::reserve());
    let _server = authority.serve(&port, "", &[]);
    let url = |parameters: &str| format!("rediss://127.0.0.1:{}?{parameters}", port.number());
    Primitives::take(&clients(&url(&authority.parameters(&["ca", "cert", "key"])))).hand_over();

    let identity = authority.parameters(&["cert", "key"]);
    let stranger = Authority::new();
    for distrusting in [format!("{identity}&{}", stranger.parameters(&["ca"])), identity] {
        let refusal = Client::connect(url(&distrusting)).block().unwrap_err();
        assert!(refusal.to_string().contains("certificate"), "{refusal}");
    }
    assert!(Client::connect(url(&authority.parameters(&["ca"]))).block().is_err());
}

#[test]
fn tls_files_that_cannot_be_used_are_named() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let [cert, key] = ["cert", "key"].map(|name| authority.path(name));
    for (tail, cause) in [
        ("?tls_ca=missing.pem".to_owned(), "tls_ca \"missing.pem\""),
        (format!("?tls_ca={key}"), "has no PEM certificate"),
        (format!("?tls_cert={cert}"), "go together"),
        (format!("?tls_cert={cert}&tls_key={cert}"), "tls_key"),
        (format!("?tls_cert={cert}&tls_key={}", stranger.path("key")), "cannot be used"),
        ("/#insecure".to_owned(), "tls_ca"),
    ] {
        let port = Port::reserve();
        let refusal =
            Client::connect(format!("rediss://127.0.0.1:{}{tail}", port.number())).block();
        assert!(
            matches!(&refusal, Err(Error::Invalid(text)) if text.contains(cause)),
            "{refusal:?}"
        );
    }
}

#[test]
fn sentinel_fails_over_with_tls_and_credentials_of_its_own() {
    let (authority, ports) = (Authority::new(), [(); 3].map(|()| Port::reserve()));
    let [first, _, watching] = ports.each_ref().map(Port::number);
    let user = "user app on >server-secret ~* &* +@all";
    let primary = authority.serve(&ports[0], user, &[]);
    let replica = authority.serve(&ports[1], &format!("{user}\nreplicaof 127.0.0.1 {first}"), &[]);
    let offset = |server: &Server| server.info_number("replication", "master_repl_offset");
    wait_until("the replica is attached", || {
        replica.query::<String>(&["INFO"]).contains("master_link_status:up")
    });
    let config = format!(
        "sentinel monitor locks 127.0.0.1 {first} 1\nuser watcher on >sentinel/secret +@all"
    );
    let sentinel = authority.serve(&ports[2], &config, &["--sentinel"]);

    let url = format!(
        "rediss+sentinel://app:server-secret@127.0.0.1:{watching}/locks/2?max_lease=3s&\
         failover_overlap=200ms&sentinel_username=watcher&sentinel_password=sentinel%2Fsecret&{}",
        authority.parameters(&["ca", "cert", "key"])
    );
    for password in ["server-secret", "sentinel%2Fsecret"] {
        let refusal = Client::connect(url.replace(password, "wrong")).block();
        assert!(matches!(refusal, Err(Error::Denied(_))), "{refusal:?}");
    }
    let [holder, rival] = clients(&url);
    let contest = Contest::begin(&holder, &rival, "lock");
    assert!(primary.query::<String>(&["INFO", "keyspace"]).contains("db2:"));
    let written = offset(&primary);
    wait_until("the replica has the lock", || offset(&replica) >= written);
    wait_until("the failover is done", || {
        let _ = sentinel.try_query::<()>(&["SENTINEL", "FAILOVER", "locks"]);
        let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "locks"];
        sentinel.query::<(String, u16)>(&question).1 != first
    });
    primary.stop();
    contest.hand_over();
}
