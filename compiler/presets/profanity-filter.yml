# Common English swear words. Only whole words match, so "scrape" and "Scunthorpe" pass and each form needs an entry.
# Words with an everyday meaning (ass, cock, dick, prick, hell) are left out, as are slurs: use a `moderation` check
# for those. To mask the word and keep the rest, use `on_fail: redact` with `replacement: "****"`.
mode: active
checks:
  - id: profanity
    type: blocklist
    stage: output
    on_fail: block
    replacement: "[This response was withheld because of its language.]"
    whole_words: true
    words: [
      fuck, fucks, fucked, fucker, fuckers, fuckin, fucking, fuckup, fuckups, fuckwit, clusterfuck,
      motherfucker, motherfuckers, motherfucking,
      shit, shits, shite, shitted, shitting, shitty, shittier, shittiest, shithead, shitheads, shithole, shitshow,
      bullshit, bullshitted, bullshitting, dipshit, horseshit,
      asshole, assholes, arsehole, arseholes, dumbass, jackass,
      bitch, bitches, bitched, bitching, bitchy, bastard, bastards,
      cunt, cunts, twat, twats, dickhead, dickheads, cocksucker, cocksuckers, wanker, wankers,
      # Milder words
      bollocks, crap, crapped, crappy, damn, damned, dammit, damnit, goddamn, goddamned, piss, pissed, pissing,
      ]
    examples:
      fires:
        - "Oh, CRAP!"
        - What a shitty day.
        - fuck fucks fucked fucker fuckers fuckin fucking fuckup fuckups fuckwit clusterfuck motherfucker
        - motherfuckers motherfucking shit shits shite shitted shitting shittier shittiest shithead shitheads
        - shithole shitshow bullshit bullshitted bullshitting dipshit horseshit asshole assholes arsehole arseholes
        - dumbass jackass bitch bitches bitched bitching bitchy bastard bastards cunt cunts twat twats dickhead
        - dickheads cocksucker cocksuckers wanker wankers bollocks crapped crappy damn damned dammit damnit goddamn
        - goddamned piss pissed pissing
      quiet: [Scrape the scrap, Scunthorpe, shiitake]
