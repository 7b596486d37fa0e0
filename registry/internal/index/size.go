package index

// MemoryOf returns about how many bytes an entry takes in the embedded index, erring on the high side.
func MemoryOf(entry []byte) int { return 512 + len(entry) + min(3*len(entry), 64<<10) }
