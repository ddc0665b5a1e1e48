// Package directory is the seed mesh: the server that enrols, probes and ranks
// seeds, the seed that joins it, and the reader of its directory.json.
//
// An agent calls [Load], and gives [Listing.Carriers] and [Listing.Rungs] to its
// carrier client. Whoever publishes a directory mounts a [Server], and whoever
// carries mail for the mesh mounts a [SeedServer]. Both work while their Run
// method does. A [Client] asks a directory about its seeds.
package directory
