<?php
// Spreading bitmaps over several servers from the client, with phpredis and with Predis.
// Usage: php sharding.php HOST:PORT HOST:PORT...
declare(strict_types=1);

require 'Predis/Autoloader.php';
Predis\Autoloader::register();

const SLICE = 100_000_000;
const SLICES = 10;

/** Both libraries place a key by the part in braces, so one slice's days share a server. */
function key_of(string $library, int $slice, string $day): string
{
    return "example:$library:{slice$slice}:$day";
}

$hosts = array_slice($argv, 1);
$array = new RedisArray($hosts);
$predis = new Predis\Client(array_map(fn ($host) => "tcp://$host", $hosts), ['cluster' => 'predis']);
$nodes = [
    'RedisArray' => fn (string $key) => $array->_instance($array->_target($key)),
    'Predis' => fn (string $key) => new Predis\Client($predis->getConnection()->getConnectionByKey($key)),
];

foreach (['RedisArray' => $array, 'Predis' => $predis] as $library => $client) {
    foreach (['monday' => 2_000_000, 'tuesday' => 3_000_000] as $day => $step) {
        for ($user = 0; $user < SLICE * SLICES; $user += $step) {
            $client->setbit(key_of($library, intdiv($user, SLICE), $day), $user % SLICE, 1);
        }
    }
    $both = 0;
    for ($slice = 0; $slice < SLICES; $slice++) {
        [$out, $monday, $tuesday] = array_map(fn ($day) => key_of($library, $slice, $day), ['both', 'monday', 'tuesday']);
        $nodes[$library]($out)->bitop('AND', $out, $monday, $tuesday);
        $both += $client->bitcount($out);
    }
    echo "$library: $both users came on both days\n";
}
