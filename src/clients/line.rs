//! A client as one line of `CLIENT LIST`.

use super::{ClientHandle, PeerKind, Role};

impl ClientHandle {
    pub fn describe(&self, now: i64) -> String {
        let info = self.info.lock().clone();
        let letters = [
            (info.role == Role::Monitor, 'O'),
            (info.role == Role::Replica, 'S'),
            (info.role == Role::Primary, 'M'),
            (info.is_subscriber(), 'P'),
            (info.queued.is_some(), 'x'),
            (info.is_blocked || info.is_postponed, 'b'),
            (info.tracks_to.is_some(), 't'),
            (info.tracks_prefixes, 'B'),
            (self.socket.peer_kind == PeerKind::Unix, 'U'),
            (info.no_evict, 'e'),
            (info.no_touch, 'T'),
        ];
        let flags: String = letters
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, letter)| letter)
            .collect();
        let (multi, multi_memory) = info
            .queued
            .map_or((-1, 0), |(count, bytes)| (count as i64, bytes));
        let [sub, psub, ssub] = info.subscriptions;
        format!(
            "id={id} addr={addr} laddr={laddr} fd={fd} name={name} age={age} idle={idle} flags={flags} db={db} sub={sub} \
             psub={psub} ssub={ssub} multi={multi} watch={watch} qbuf={qbuf} qbuf-free=0 argv-mem=0 \
             multi-mem={multi_memory} rbs=0 rbp=0 obl=0 oll={oll} omem={omem} tot-mem={memory} events={events} \
             cmd={cmd} user={user} redir={redir} resp={resp} lib-name={lib_name} lib-ver={lib_version} io-thread=0 \
             tot-net-in={received} tot-net-out={sent} tot-cmds={commands}",
            id = self.id,
            addr = self.socket.address,
            laddr = self.socket.local_address,
            fd = self.socket.fd,
            name = info.name,
            age = (now - self.created).max(0) / 1000,
            idle = (now - info.last_active).max(0) / 1000,
            flags = if flags.is_empty() { "N" } else { &flags },
            db = info.db,
            watch = info.watched,
            qbuf = info.input,
            oll = u8::from(info.output > 0),
            omem = info.output,
            memory = info.memory(),
            events = if info.output > 0 { "rw" } else { "r" },
            cmd = info.last_command.unwrap_or("NULL"),
            user = String::from_utf8_lossy(info.user_name()),
            redir = info.redirect_id(),
            resp = info.protocol as u8,
            lib_name = info.lib_name,
            lib_version = info.lib_version,
            received = info.traffic.received,
            sent = info.traffic.sent,
            commands = info.traffic.commands,
        )
    }
}
