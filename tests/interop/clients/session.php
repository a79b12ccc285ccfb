<?php
// Counts up in a session 25 times. Without the lock, two of these at once would lose counts.
ini_set('session.save_handler', 'redis');
ini_set('session.save_path', 'tcp://127.0.0.1:' . getenv('REDIS_PORT'));
ini_set('redis.session.locking_enabled', '1');
ini_set('redis.session.lock_retries', '-1');
session_id('shared');
for ($round = 0; $round < 25; $round++) {
    session_start();
    $count = $_SESSION['count'] ?? 0;
    usleep(1000);
    $_SESSION['count'] = $count + 1;
    session_write_close();
}
