<?php
// Likes, a timeline and comments with phpredis. It uses only keys that start with "example:".
declare(strict_types=1);

final class Likes
{
    private string $key;

    public function __construct(private Redis $redis, int $post)
    {
        $this->key = "t:$post:liked";
    }

    /** A second like by the same user keeps the time of the first. */
    public function like(int $user, int $time): bool
    {
        return $this->redis->zAdd($this->key, ['NX'], $time, (string) $user) === 1;
    }

    public function unlike(int $user): bool
    {
        return $this->redis->zRem($this->key, (string) $user) === 1;
    }

    public function hasLiked(int $user): bool
    {
        return $this->redis->zScore($this->key, (string) $user) !== false;
    }

    public function count(): int
    {
        return $this->redis->zCard($this->key);
    }

    /** @return list<string> users, the latest like first */
    public function page(int $page, int $size): array
    {
        return $this->redis->zRevRange($this->key, ($page - 1) * $size, $page * $size - 1);
    }

    public function cancel(int $from, int $to): int
    {
        return $this->redis->zRemRangeByScore($this->key, (string) $from, (string) $to);
    }
}

$redis = new Redis();
$redis->connect('127.0.0.1', (int) (getenv('REDIS_PORT') ?: 6379));
$redis->setOption(Redis::OPT_PREFIX, 'example:');
$redis->del('t:1:liked', 't:scores', 't:1:comments');
$start = 1_700_000_000;
$say = fn (bool $answer): string => $answer ? 'yes' : 'no';

// A pipeline saves round trips.
$pipe = $redis->multi(Redis::PIPELINE);
foreach (['Hello', 'Second thoughts', 'Third time lucky'] as $index => $text) {
    $pipe->set('t:' . ($index + 1), json_encode(['text' => $text]));
    $pipe->zAdd('t:scores', $start + $index, (string) ($index + 1));
}
$pipe->exec();

// MULTI makes a comment and its place in the index appear together.
foreach (['Nice', 'Agreed'] as $index => $text) {
    $redis->multi()
        ->set("c:$index", json_encode(['text' => $text]))
        ->zAdd('t:1:comments', $start + 10 + $index, (string) $index)
        ->exec();
}

foreach (['Timeline' => ['t:scores', 't'], 'Comments' => ['t:1:comments', 'c']] as $title => [$index, $kind]) {
    $bodies = $redis->mGet(array_map(fn ($id) => "$kind:$id", $redis->zRevRange($index, 0, 9)));
    echo "$title: ", implode(' / ', array_map(fn ($body) => json_decode($body)->text, $bodies)), "\n";
}

$likes = new Likes($redis, 1);
foreach (range(1, 100) as $user) {
    $likes->like($user, $start + $user);
}
echo 'A second like counts: ', $say($likes->like(7, $start + 500)), "\n";
$likes->unlike(99);
echo "Likes: {$likes->count()}\n";
echo 'User 7 has liked: ', $say($likes->hasLiked(7)), '; user 99: ', $say($likes->hasLiked(99)), "\n";
foreach ([1, 2] as $page) {
    echo "Page $page: ", implode(' ', $likes->page($page, 5)), "\n";
}
echo "Cancelled {$likes->cancel($start + 11, $start + 50)} likes; {$likes->count()} are left\n";
