<?php
// A Laravel queue: jobs now and later, and one that fails once. Prints them as they are done.
foreach (['Container', 'Events', 'Bus', 'Redis', 'Queue'] as $part) {
    require "Illuminate/$part/autoload.php";
}

$container = new Illuminate\Container\Container();
$server = ['host' => '127.0.0.1', 'port' => (int) getenv('REDIS_PORT')];
$redis = new Illuminate\Redis\RedisManager($container, 'phpredis', ['default' => $server]);
$queue = new Illuminate\Queue\RedisQueue($redis, 'default', null, 60, 1);
$queue->setContainer($container);

$queue->later(1, 'mail', 'later');
$queue->push('mail', 'flaky');
$queue->push('mail', 'plain');
echo $queue->size(), "\n";
while ($queue->size() > 0) {
    if (!$job = $queue->pop()) {
        continue;
    }
    $name = $job->payload()['data'];
    if ($name === 'flaky' && $job->attempts() === 1) {
        $job->release();
    } else {
        echo "$name {$job->attempts()}\n";
        $job->delete();
    }
}
