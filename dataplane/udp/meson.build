udp = proto
