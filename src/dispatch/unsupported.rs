//! The commands of Redis 8.8 that Tallybit leaves out.

use crate::resp::Args;

const LEFT_OUT: &str = "\
    acl arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext \
    arop arring arscan arseek arset asking cluster failover fcall fcall_ro function geoadd geodist geohash geopos \
    georadius georadius_ro georadiusbymember georadiusbymember_ro geosearch geosearchstore hotkeys lolwut migrate \
    module pfdebug pfselftest restore-asking trimslots vadd vcard vdim vemb vgetattr vinfo vismember vlinks \
    vrandmember vrange vrem vsetattr vsim xack xackdel xadd xautoclaim xcfgset xclaim xdel xdelex xgroup \
    xidmprecord xinfo xlen xnack xpending xrange xread xreadgroup xrevrange xsetid xtrim \
    client|caching client|getredir client|tracking client|trackinginfo latency|doctor latency|graph \
    latency|histogram memory|doctor memory|malloc-stats memory|purge memory|stats";

pub fn left_out(name: &[u8]) -> Option<&'static str> {
    LEFT_OUT
        .split(' ')
        .find(|known| known.as_bytes().eq_ignore_ascii_case(name))
}

/// The command or subcommand that a request asks for, if that is left out.
pub fn left_out_request(request: Args) -> Option<&'static str> {
    let name = request.get(0)?;
    if name.contains(&b'|') {
        return None;
    }
    left_out(name).or_else(|| left_out(&[name, b"|", request.get(1)?].concat()))
}
