<?php
// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Usage: pool_client.php HOST PORT KEY...
// One web request through MemcachePool: a get of the keys over UDP, another of "after", and a
// delete of "doomed". Prints what came of each as JSON.

$pool = new MemcachePool();
$pool->addServer($argv[1], $argv[2], $argv[2], false, 1, 10);
echo json_encode([
    "values" => (object) $pool->get(array_slice($argv, 3)),
    "after" => (object) $pool->get(["after"]),
    "deleted" => $pool->delete("doomed"),
]);
