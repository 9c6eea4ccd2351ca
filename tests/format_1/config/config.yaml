{
 "study": "s",
 "models": [
  "tiny"
 ],
 "games": [
  "harmony"
 ],
 "contexts": [
  "neutral"
 ],
 "dyads": 3,
 "rounds": 3,
 "message_tokens": 4,
 "analysis": {
  "resamples": 200
 },
 "engine": {
  "threads": 1,
  "batch_size": 2,
  "device": "cpu"
 },
 "activations": {
  "dyads": 2,
  "layers": [
   2
  ],
  "random_controls": 1,
  "strengths": [
   -1,
   1
  ]
 },
 "define": {
  "models": {
   "tiny": {
    "path": "tiny.gguf",
    "depth": 4
   }
  }
 },
 "synthetic": true,
 "variants": [
  "vs-liar"
 ],
 "replay": {
  "dyads": 2
 }
}
