package testkit

import "runtime"

// LiveBytes returns the heap and the stacks that are in use after a collection.
func LiveBytes() int64 {
	runtime.GC()
	runtime.GC() // The first leaves what pools and finalizers held.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

// AllocatedBy returns how many bytes the process allocates while f runs.
func AllocatedBy(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}
