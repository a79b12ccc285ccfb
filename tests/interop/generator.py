"""Seeded random commands over a few keys, right and wrong, whose replies do not depend on time or chance."""

import random
import re

FAR_FUTURE = 4_200_000_000
JUNK = ["", "x", "-1", "0", "1.5", "nan", "inf", "(", "9223372036854775807", "-9223372036854775808", " 1", "+1", "01"]

STRETCHES = re.compile(r"(H?GET|[GS]ETBIT|BITFIELD|[SZ]ADD|[SZ]CARD|SISMEMBER|Z(INCRBY|SCORE|RANK|REVRANGE))\b")

# In a template, a word in braces is drawn from `Generator.draw`, `[a b]` may be left out, `a|b` is a
# choice, and `*` after a bracket repeats it.
TEMPLATES = """
ZADD {z} [NX|XX] [GT|LT] [CH] {score} {member} [{score} {member}]*
ZADD {z} {score} {member} [{score} {member}]*
ZADD {z} {many}
ZADD {z} [NX|XX|GT|LT] INCR {score} {member}
ZADD lex 0 {member} [0 {member}]*
ZINCRBY {z} {score} {member}
ZREM {z} {member} [{member}]*
ZSCORE|ZRANK|ZREVRANK {z} {member}
ZRANK|ZREVRANK {z} {member} WITHSCORE
ZMSCORE {z} {member} [{member}]*
ZCARD {z}
ZCOUNT|ZREMRANGEBYSCORE {z} {bound} {bound}
ZRANGE {z} {index} {index} [REV] [WITHSCORES]
ZRANGE {z} {bound} {bound} BYSCORE [REV] [LIMIT {index} {index}] [WITHSCORES]
ZRANGE lex {lex} {lex} BYLEX [REV] [LIMIT {index} {index}]
ZREVRANGE {z} {index} {index} [WITHSCORES]
ZRANGEBYSCORE|ZREVRANGEBYSCORE {z} {bound} {bound} [WITHSCORES] [LIMIT {index} {index}]
ZRANGEBYLEX|ZREVRANGEBYLEX lex {lex} {lex} [LIMIT {index} {index}]
ZLEXCOUNT|ZREMRANGEBYLEX lex {lex} {lex}
ZREMRANGEBYRANK {z} {index} {index}
ZRANGESTORE {z} {z} {index} {index} [REV]
ZRANGESTORE {z} {z} {bound} {bound} BYSCORE [REV] [LIMIT {index} {index}]
ZUNION|ZINTER 2 {z} {z} [WEIGHTS {weight} {weight}] [AGGREGATE SUM|MIN|MAX|COUNT] [WITHSCORES]
ZUNIONSTORE|ZINTERSTORE {z} 2 {z} {z} [WEIGHTS {weight} {weight}] [AGGREGATE SUM|MIN|MAX|COUNT]
ZUNIONSTORE|ZINTERSTORE|ZDIFFSTORE {z} 1 {z}
ZDIFF 3 {z} {z} {z} [WITHSCORES]
ZDIFFSTORE {z} 2 {z} {z}
ZINTERCARD 2 {z} {z} [LIMIT {small}]
ZPOPMIN|ZPOPMAX {z} [{small}]
ZMPOP 2 {z} {z} MIN|MAX [COUNT {small}]
SETBIT {s} {offset} 0|1|1
GETBIT {s} {offset}
BITCOUNT {s} [{place} {place} BYTE|BIT]
BITCOUNT {s} {place} {place}
BITPOS {s} 0|1 [{place}] [{place}]
BITPOS {s} 0|1 {place} {place} BYTE|BIT
BITOP AND|OR|XOR|DIFF|DIFF1|ANDOR|ONE {s} {s} [{s}]*
BITOP NOT {s} {s}
BITFIELD {s} [OVERFLOW WRAP|SAT|FAIL] SET|INCRBY {type} {field} {integer} [GET {type} {field}]*
BITFIELD_RO {s} [GET {type} {field}]*
SET {s} {value} [NX|XX] [GET] [KEEPTTL]
SET {s} {value} [EXAT {time}]
SET {s} {value} IFEQ|IFNE {value} [GET]
SET {s} {value} IFDEQ|IFDNE 2d06800538d394c2|x
SETNX|GETSET|APPEND {s} {value}
GET|STRLEN|GETDEL|DIGEST {s}
GETEX {s} [PERSIST]
GETEX {s} EXAT {time}
MGET {s} [{s}]*
MSET|MSETNX {s} {value} [{s} {value}]*
MSETEX 2 {s} {value} {s} {value} [NX|XX] [EXAT 4200000000]
DELEX {s} [IFEQ|IFNE {value}]
GETRANGE|SUBSTR {s} {place} {place}
SETRANGE {s} {byte} {value}
LCS n0 n1 [LEN|IDX] [MINMATCHLEN {small}] [WITHMATCHLEN]
SET {n} {integer}
INCR|DECR {n}
INCRBY|DECRBY {n} {integer}
INCRBYFLOAT {n} {score}
INCREX {n} [BYINT {integer}] [LBOUND {integer}] [UBOUND {integer}] [SATURATE] [EXAT {time}] [ENX]
INCREX {n} BYFLOAT {score} [LBOUND {score}] [UBOUND {score}] [SATURATE] [PERSIST]
PFADD {h} [{member}]*
PFADD {h} {many}
PFCOUNT {h} [{h}]
PFMERGE {h} [{h}]*
DEL|UNLINK|EXISTS|TOUCH {key} [{key}]
TYPE|EXPIRETIME|PEXPIRETIME|PERSIST {key}
EXPIREAT {key} {time} [NX|XX] [GT|LT]
RENAME|RENAMENX {s} {s}
RENAME|RENAMENX {z} {z}
COPY {s} {s} [DB 0|1] [REPLACE]
COPY {z} {z} [DB 0|1] [REPLACE]
MOVE {key} 0|1|2
SELECT 0|0|0|1
SWAPDB 0|1 0|1|2
DBSIZE
SADD|SREM|SMISMEMBER {set} {member} [{member}]*
SADD|SREM {set} {small} [{integer}]*
SADD {set} {many}
SISMEMBER {set} {member}
SCARD|SMEMBERS {set}
SMOVE {set} {set} {member}
SINTER|SUNION|SDIFF {set} [{set}]*
SINTERSTORE|SUNIONSTORE|SDIFFSTORE {set} {set} [{set}]*
SINTERCARD 2 {set} {set} [LIMIT {small}]
SPOP|SRANDMEMBER {set} 0|-0|x
ZUNIONSTORE|ZINTERSTORE|ZDIFFSTORE {z} 2 {set} {z}
ZUNION|ZINTER|ZDIFF 2 {z} {set} WITHSCORES
HSET|HMSET {hash} {member} {member} [{member} {integer}]*
HSET {hash} {many}
HSETNX {hash} {member} {member}
HGET|HEXISTS|HSTRLEN {hash} {member}
HMGET|HDEL {hash} {member} [{member}]*
HLEN|HGETALL|HKEYS|HVALS {hash}
HINCRBY {hash} {member} {integer}
HINCRBYFLOAT {hash} {member} {score}
HEXPIREAT {hash} {time} [NX|XX|GT|LT] FIELDS 2 {member} {small}
HPERSIST|HEXPIRETIME|HPEXPIRETIME|HGETDEL {hash} FIELDS 2 {member} {small}
HGETEX {hash} [EXAT {time}] FIELDS 2 {member} {small}
HGETEX {hash} PERSIST FIELDS 1 {small}
HSETEX {hash} [FNX|FXX] [EXAT {time}] FIELDS 2 {small} {member} {member} {integer}
HSETEX {hash} KEEPTTL FIELDS 1 {small} {member}
LPUSH|RPUSH|LPUSHX|RPUSHX {list} {member} [{member}]*
LPUSH|RPUSH {list} {many}
RPUSH {list} {value}
LPOP|RPOP {list} [{small}]
LMPOP 2 {list} {list} LEFT|RIGHT [COUNT {small}]
LMOVE {list} {list} LEFT|RIGHT LEFT|RIGHT
RPOPLPUSH {list} {list}
LLEN {list}
LRANGE|LTRIM {list} {index} {index}
LINDEX {list} {index}
LSET|LREM {list} {index} {member}
LINSERT {list} BEFORE|AFTER {member} {member}
LPOS {list} {member} [RANK {index}] [COUNT {small}] [MAXLEN {small}]
SORT {list} [LIMIT {index} {index}] [DESC] [STORE {list}]
SORT|SORT_RO {set} [LIMIT {index} {index}] [DESC] [ALPHA]
SORT {z} BY n*|none [LIMIT {index} {index}] [DESC] [GET #|n*|hash*->1]*
RENAME|COPY {list} {list}
RENAME|COPY {hash} {hash}
RENAME|COPY {set} {set}
XADD {x} [NOMKSTREAM] {next} {member} {member} [{small} {integer}]*
XADD {x} {next} user {small} post {integer}
XADD {x} {next} user {small} post {value}
XADD {x} [KEEPREF|DELREF|ACKED] MAXLEN [=|~] {length} {next} a b
XADD {x} {id} a b
XTRIM {x} MAXLEN [=|~] {length} [LIMIT {length}] [KEEPREF|DELREF|ACKED]
XTRIM {x} MINID [=|~] {id} [KEEPREF|DELREF|ACKED]
XLEN {x}
XRANGE|XREVRANGE {x} {edge} {edge} [COUNT {small}]
XDEL {x} {id} [{id}]*
XDELEX {x} [KEEPREF|DELREF|ACKED] IDS 2 {id} {id}
XACKDEL {x} g|h [KEEPREF|DELREF|ACKED] IDS 2 {id} {id}
XSETID {x} {next} [ENTRIESADDED {length}] [MAXDELETEDID {id}]
XREAD [COUNT {small}] STREAMS {x} {x} {id} $|+|0
XREADGROUP GROUP g|h ann|bob [COUNT {small}] [NOACK] STREAMS {x} >
XREADGROUP GROUP g|h ann|bob [COUNT {small}] STREAMS {x} {x} >|0 {id}
XGROUP CREATE {x} g|h $|0|0 [MKSTREAM] [ENTRIESREAD {small}]
XGROUP SETID {x} g|h {id} [ENTRIESREAD {small}]
XGROUP CREATECONSUMER|DELCONSUMER {x} g|h ann|bob
XGROUP DESTROY {x} h
XACK {x} g|h {id} [{id}]*
XNACK {x} g|h SILENT|FAIL|FATAL IDS 2 {id} {id} [RETRYCOUNT {small}] [FORCE]
XCLAIM {x} g|h ann|bob 0|900000 {id} [{id}]* [RETRYCOUNT {small}] [FORCE] [JUSTID] [LASTID {id}]
XAUTOCLAIM {x} g|h ann|bob 0|900000 {edge} [COUNT {small}] [JUSTID]
XPENDING {x} g|h
XINFO GROUPS {x}
GEOADD {g} [NX|XX] [CH] {longitude} {latitude} {member} [{longitude} {latitude} {member}]*
GEOPOS|GEOHASH {g} [{member}]*
GEODIST {g} {small} {small} [m|km|ft|mi]
GEOSEARCH {g} FROMLONLAT {longitude} {latitude} BYRADIUS {radius} km|mi [ASC|DESC] [WITHCOORD] [WITHDIST] [WITHHASH]
GEOSEARCH {g} FROMMEMBER {small} BYBOX {radius} {radius} km [COUNT {small} ANY] [WITHDIST]
GEOSEARCHSTORE geo {g} FROMLONLAT {longitude} {latitude} BYBOX {radius} {radius} km [COUNT {length}] [STOREDIST]
GEORADIUS|GEORADIUS_RO {g} {longitude} {latitude} {radius} km [WITHDIST] [STORE|STOREDIST geo]
GEORADIUSBYMEMBER|GEORADIUSBYMEMBER_RO {g} {small} {radius} km [DESC] [STORE geo]
EVAL return(redis.call('zincrby',KEYS[1],ARGV[1],'7')) 1 {z} {small}
""".strip().splitlines()


# A mistake in one of these could start a timer, or make the reply a matter of chance.
FRAGILE = ("EXPIREAT", "HEXPIREAT", "EVAL", "SPOP", "SRANDMEMBER", "XADD")

# What only Redis 8.8 can run or store, and what Redis 6.2 cannot.
NEWEST = ("XDELEX", "XACKDEL", "XNACK", "KEEPREF", "DELREF", "ACKED")
AFTER_62 = (*NEWEST, "HEXPIREAT", "HGETEX", "HSETEX", "ENTRIESREAD", "ENTRIESADDED", "MAXDELETEDID")
LACKS = {"tallybit": (), "redis": (), "valkey": NEWEST, "redis62": AFTER_62}

# Past the packed sizes, these list their elements in an order of each server's own.
UNORDERED = {"SMEMBERS": 1, "SINTER": 1, "SUNION": 1, "SDIFF": 1, "HKEYS": 1, "HVALS": 1, "HGETALL": 2}


class Generator:
    def __init__(self, seed, mistakes=0.12):
        self.rng = random.Random(seed)
        self.mistakes = mistakes
        self.clock = 0

    def draw(self, name):
        rng, pick = self.rng, self.rng.choice
        match name:
            case "z" | "s" | "n":
                return f"{pick('zsn') if rng.random() < 0.03 else name}{rng.randrange(3)}"
            case "set" | "hash" | "list":
                return f"{pick(['set', 'hash', 'list']) if rng.random() < 0.02 else name}{rng.randrange(3)}"
            case "h":
                return f"h{rng.randrange(3)}"
            case "x" | "g":
                return "list0" if rng.random() < 0.01 else f"{name}{rng.randrange(2)}"
            case "next":
                self.clock += rng.randrange(2)
                return f"{self.clock}-{pick([0, 0, 1, 2])}"
            case "id":
                return f"{max(self.clock - rng.randrange(pick([4, 20])), 0)}{pick(['', '-0', '-1'])}"
            case "edge":
                return pick(["-", "+", self.draw("id"), "(" + self.draw("id")])
            case "length":
                return rng.randrange(40)
            case "longitude":
                return pick([rng.uniform(-180, 180), rng.uniform(8, 12), rng.uniform(178, 180.1)])
            case "latitude":
                return pick([rng.uniform(-86, 86), rng.uniform(58, 62)])
            case "radius":
                return pick([0, 50, 400, 3000, 20_000]) * rng.random()
            case "key":
                return self.draw(pick([*"zsnh", "set", "hash", "list"]))
            case "member":
                number = rng.randrange(pick([12, 400]))
                return pick([str(number), str(number), f"0{number}", f"user:{number}", f"{number:070}", "", "-5"])
            case "score":
                return pick(
                    [rng.randrange(-5, 12), rng.randrange(400), rng.randrange(40) / 8, pick(["inf", "-inf", 3])]
                )
            case "weight":
                return pick([1, 2, -1, 0.5, 0])
            case "bound":
                return pick(["", "", "("]) + str(pick([self.draw("score"), "-inf", "+inf"]))
            case "lex":
                return pick(["-", "+", "[" + self.draw("member"), "(" + self.draw("member")])
            case "index":
                return pick([0, -1, rng.randrange(-8, 8), rng.randrange(-300, 300)])
            case "small":
                return rng.randrange(5)
            case "offset":
                return max(0, pick([0, 112, 4096, 65_536, 524_288, 1_000_000]) + rng.randrange(-40, 40))
            case "byte":
                return self.draw("offset") // 8
            case "place":
                return pick([1, -1]) * pick([self.draw("byte"), self.draw("offset"), rng.randrange(4)])
            case "field":
                return pick([self.draw("offset"), f"#{rng.randrange(2000)}"])
            case "type":
                return pick("iu") + str(pick([1, 2, 4, 8, 13, 32, 63, 64]))
            case "integer":
                return pick([1, -1]) * pick([rng.randrange(10), rng.randrange(300), 2 ** rng.randrange(64) - 1])
            case "time":
                return pick([1, FAR_FUTURE, FAR_FUTURE + 1, FAR_FUTURE + 2])
            case "value":
                size = pick([3, 14, 15, 600, 9000, 70_000])
                return pick([b"", b"a", b"a", b"12", rng.randbytes(size), b"\xff" * size, bytes(size)])
        raise KeyError(name)

    def expand(self, template):
        words = []
        for group, star, word in re.findall(r"\[([^\]]*)\](\*?)|(\S+)", template):
            if group:
                for _ in range(self.rng.randrange(4 if star else 2)):
                    words += self.expand(group)
            elif word == "{many}":
                for _ in range(self.rng.randrange(1, 200)):
                    words += [self.rng.randrange(400), self.rng.randrange(2000)]
            else:
                words.append(self.draw(word[1:-1]) if word[0] == "{" else self.rng.choice(word.split("|")))
        return words

    def command(self, template=None):
        rng = self.rng
        words = self.expand(template or rng.choice(TEMPLATES))
        # A mistake there could leave unequal scores, where an order by name means nothing.
        is_fragile = "lex" in words or "EXAT" in words or words[0] in FRAGILE
        if rng.random() < self.mistakes and len(words) > 2 and not is_fragile:
            at = rng.randrange(2, len(words))
            # Redis's LSET wraps round at the largest indexes, as the manual says.
            junk = [word for word in JUNK if words[0] != "LSET" or len(word) < 19]
            words[at : at + rng.randrange(2)] = rng.choice([[], [rng.choice(junk)]])
        return words

    def stretch(self):
        """Commands of one name that may run together in a pipeline. Half of the time, they have one key."""
        template = self.rng.choice([template for template in TEMPLATES if STRETCHES.match(template)])
        commands = [self.command(template) for _ in range(self.rng.randrange(4, 50))]
        shared = commands[0][: self.rng.choice([1, 2])]
        return [shared + command[len(shared) :] for command in commands]

    def batch(self):
        """One command, or a transaction."""
        if self.rng.random() < 0.97:
            return [self.command()]
        watch = [["WATCH", self.draw("key")], self.command()] if self.rng.random() < 0.5 else []
        queued = [self.command() for _ in range(self.rng.randrange(5))]
        return [*watch, ["MULTI"], *(command for command in queued if command[0] not in UNORDERED), ["EXEC"]]
