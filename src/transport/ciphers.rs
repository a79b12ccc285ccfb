//! `tls-ciphers` and `tls-ciphersuites`, which name cipher suites as OpenSSL does.

use tokio_rustls::rustls::SupportedCipherSuite;
use tokio_rustls::rustls::crypto::ring::cipher_suite::*;

use super::TlsError;
use crate::config::Config;

/// Each suite of TLS 1.2, with its name and then the names of the classes that it is in.
static TLS12: [(&SupportedCipherSuite, &str); 6] = [
    (
        &TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
        "ECDHE-ECDSA-AES256-GCM-SHA384 ECDSA aECDSA AES AES256 AESGCM",
    ),
    (
        &TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        "ECDHE-ECDSA-AES128-GCM-SHA256 ECDSA aECDSA AES AES128 AESGCM",
    ),
    (
        &TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
        "ECDHE-ECDSA-CHACHA20-POLY1305 ECDSA aECDSA CHACHA20",
    ),
    (
        &TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
        "ECDHE-RSA-AES256-GCM-SHA384 aRSA AES AES256 AESGCM",
    ),
    (
        &TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
        "ECDHE-RSA-AES128-GCM-SHA256 aRSA AES AES128 AESGCM",
    ),
    (
        &TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
        "ECDHE-RSA-CHACHA20-POLY1305 aRSA CHACHA20",
    ),
];
const CLASSES_OF_ALL: &str = "ALL DEFAULT HIGH TLSv1.2 ECDH ECDHE EECDH kECDHE kEECDH";

static TLS13: [(&SupportedCipherSuite, &str); 3] = [
    (&TLS13_AES_256_GCM_SHA384, "TLS_AES_256_GCM_SHA384"),
    (&TLS13_AES_128_GCM_SHA256, "TLS_AES_128_GCM_SHA256"),
    (
        &TLS13_CHACHA20_POLY1305_SHA256,
        "TLS_CHACHA20_POLY1305_SHA256",
    ),
];

/// A term adds suites. After `-` it removes them, after `!` it bans them, and after `+` it moves
/// them to the end. `A+B` means those in both. A name that we have no suite for means none.
fn choose(list: &[u8], known: &[(&SupportedCipherSuite, &str)]) -> Vec<SupportedCipherSuite> {
    let mut chosen = Vec::new();
    let mut banned = Vec::new();
    let list = String::from_utf8_lossy(if list.is_empty() { b"ALL" } else { list });
    for term in list.split([':', ',', ' ']) {
        for &(&suite, names) in known {
            let has = |class| {
                names
                    .split(' ')
                    .chain(CLASSES_OF_ALL.split(' '))
                    .any(|name| name == class)
            };
            if !term.trim_start_matches(['!', '-', '+']).split('+').all(has) {
                continue;
            }
            let was_chosen = chosen.contains(&suite);
            if term.starts_with(['!', '-', '+']) {
                chosen.retain(|other| *other != suite);
            }
            match term.as_bytes()[0] {
                b'!' => banned.push(suite),
                b'+' if was_chosen => chosen.push(suite),
                b'+' | b'-' => {}
                _ if was_chosen || banned.contains(&suite) => {}
                _ => chosen.push(suite),
            }
        }
    }
    chosen
}

pub fn cipher_suites(config: &Config) -> Result<Vec<SupportedCipherSuite>, TlsError> {
    let new = choose(&config.tls_ciphersuites, &TLS13);
    let old = choose(&config.tls_ciphers, &TLS12);
    if new.is_empty() {
        return Err(TlsError::Missing(
            "tls-ciphersuites to name a suite with AES-GCM or ChaCha20",
        ));
    }
    if old.is_empty() {
        return Err(TlsError::Missing(
            "tls-ciphers to name a suite with ECDHE, and AES-GCM or ChaCha20",
        ));
    }
    Ok([new, old].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_adds_removes_bans_and_moves() {
        let suites = |positions: &[usize]| {
            positions
                .iter()
                .map(|&position| *TLS12[position].0)
                .collect::<Vec<_>>()
        };
        assert_eq!(
            choose(b"DEFAULT:!MEDIUM", &TLS12),
            suites(&[0, 1, 2, 3, 4, 5])
        );
        assert_eq!(
            choose(b"!AES128:EECDH+AESGCM:+ECDSA", &TLS12),
            suites(&[3, 0])
        );
        assert_eq!(
            choose(b"HIGH:-AES:ECDHE-RSA-AES128-GCM-SHA256", &TLS12),
            suites(&[2, 5, 4])
        );
        assert_eq!(choose(b"RC4-MD5", &TLS12), []);
    }
}
