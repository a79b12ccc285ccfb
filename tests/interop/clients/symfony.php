<?php
// Symfony's tagged cache. Prints which pages are still cached after a tag is invalidated.
require 'Symfony/Component/Cache/autoload.php';

$redis = new Redis();
$redis->connect('127.0.0.1', (int) getenv('REDIS_PORT'));
$cache = new Symfony\Component\Cache\Adapter\RedisTagAwareAdapter($redis);
$pages = ['home' => ['post1', 'post2'], 'first' => ['post1'], 'second' => ['post2']];
foreach ($pages as $page => $tags) {
    $cache->save($cache->getItem($page)->set("page $page")->tag($tags));
}
$cache->invalidateTags(['post1']);
echo json_encode(array_map(fn ($page) => $cache->getItem($page)->get(), array_keys($pages))), "\n";
