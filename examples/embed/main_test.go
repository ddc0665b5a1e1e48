package main

func Example() {
	main()
	// Output:
	// the host sees POST /pillar/v1/envelopes
	// the carrier has accepted 1
}
