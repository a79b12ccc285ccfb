//! The commands of Redis 8.8 that Tallybit leaves out.

use crate::resp::Args;

const LEFT_OUT: &str = "\
    acl arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext \
    arop arring arscan arseek arset asking blmove blmpop blpop brpop brpoplpush cluster failover fcall fcall_ro \
    function geoadd geodist geohash geopos georadius georadius_ro georadiusbymember georadiusbymember_ro \
    geosearch geosearchstore hdel hexists hexpire hexpireat hexpiretime hget hgetall hgetdel hgetex hincrby \
    hincrbyfloat hkeys hlen hmget hmset hotkeys hpersist hpexpire hpexpireat hpexpiretime hpttl hrandfield hscan \
    hset hsetex hsetnx hstrlen httl hvals lindex linsert llen lmove lmpop lolwut lpop lpos lpush lpushx lrange \
    lrem lset ltrim migrate module pfdebug pfselftest restore-asking rpop rpoplpush rpush \
    rpushx sadd scard sdiff sdiffstore sinter sintercard sinterstore sismember smembers smismember smove sort \
    sort_ro spop srandmember srem sscan sunion sunionstore trimslots vadd vcard vdim vemb vgetattr vinfo \
    vismember vlinks vrandmember vrange vrem vsetattr vsim xack xackdel xadd xautoclaim xcfgset xclaim xdel \
    xdelex xgroup xidmprecord xinfo xlen xnack xpending xrange xread xreadgroup xrevrange xsetid xtrim \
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
