//! The certificates that a `rediss://` connection trusts and shows.

use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};

use crate::config::TlsFiles;
use crate::error::{Result, invalid};

pub(super) fn connector(files: &TlsFiles) -> Result<TlsConnector> {
    let roots = roots(files)?;
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
    let builder = {
        // This fails if the program has chosen a provider already, and then its choice stands.
        let _ = rustls::crypto::ring::default_provider().install_default();
        ClientConfig::builder().with_root_certificates(roots)
    };
    let mut config = match (&files.cert, &files.key) {
        (Some(cert), Some(path)) => {
            let key = PrivateKeyDer::from_pem_file(path)
                .map_err(|error| invalid!("tls_key {path:?}: {error}"))?;
            (builder.with_client_auth_cert(certificates("tls_cert", cert)?, key))
                .map_err(|error| invalid!("tls_cert and tls_key cannot be used: {error}"))?
        }
        (None, None) => builder.with_no_client_auth(),
        _ => return Err(invalid!("tls_cert and tls_key go together")),
    };
    // Connections are few, and a server without a session cache may refuse a resumed one.
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config).into())
}

fn roots(files: &TlsFiles) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = &files.ca {
        for certificate in certificates("tls_ca", path)? {
            roots.add(certificate).map_err(|error| invalid!("tls_ca {path:?}: {error}"))?;
        }
    } else {
        let system = rustls_native_certs::load_native_certs();
        roots.add_parsable_certificates(system.certs);
        if let (true, [error, ..]) = (roots.is_empty(), &system.errors[..]) {
            return Err(invalid!("the system's certificates cannot be read: {error}"));
        }
    }
    Ok(roots)
}

fn certificates(parameter: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(all) if all.is_empty() => Err(invalid!("{parameter} {path:?} has no PEM certificate")),
        all => all.map_err(|error| invalid!("{parameter} {path:?}: {error}")),
    }
}
