# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

# Dalli's everyday calls, which use the binary protocol, against the server at HOST:PORT.

require "dalli"

def expect(wanted, actual)
  raise "wanted #{wanted.inspect}, got #{actual.inspect}" unless wanted == actual
end

cache = Dalli::Client.new(ARGV.fetch(0), socket_timeout: 20)
values = (1..100).to_h { |number| ["key#{number}", { number: number }] }
cache.multi { values.each { |key, value| cache.set(key, value) } }
expect values, cache.get_multi(*values.keys, "absent")
expect false, cache.add("key1", "other")
expect "made", cache.fetch("lazy", 100) { "made" }
cache.cas("lazy") { |value| "#{value} again" }
expect "made again", cache.gat("lazy", 200)
expect [5, 7, 6], [cache.incr("count", 1, 0, 5), cache.incr("count", 2), cache.decr("count")]
cache.set("raw", "b", 0, raw: true)
cache.append("raw", "c")
cache.prepend("raw", "a")
expect "abc", cache.get("raw", raw: true)
expect true, cache.delete("raw")
stats = cache.stats.values.first
# A router holds no items.
expect (stats["router"] ? nil : "102"), stats["curr_items"]
cache.flush
expect nil, cache.get("key1")
puts "ok"
