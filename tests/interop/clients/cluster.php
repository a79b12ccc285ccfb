<?php
// phpredis as a cluster client.
$cluster = new RedisCluster(null, ['127.0.0.1:' . getenv('REDIS_PORT')]);
echo $cluster->incr('visits'), "\n";
