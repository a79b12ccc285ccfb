<?php
// A persistent phpredis connection, and Predis. Prints one line for each.
$port = (int) getenv('REDIS_PORT');
$ids = [];
foreach ([1, 2] as $_) {
    $redis = new Redis();
    $redis->pconnect('127.0.0.1', $port);
    $ids[] = $redis->rawCommand('CLIENT', 'ID');
    unset($redis);
}
echo json_encode($ids[0] === $ids[1]), "\n";

require 'Predis/Autoloader.php';
Predis\Autoloader::register();
$predis = new Predis\Client("tcp://127.0.0.1:$port");
echo json_encode($predis->transaction(function ($transaction) {
    $transaction->zadd('z', ['ann' => 1.5, 'bob' => 2])->zrange('z', 0, -1, ['withscores' => true])->setbit('b', 9, 1);
})), "\n";
