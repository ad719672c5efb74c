# Credentials of known formats. To mask a secret and keep the rest, use `on_fail: redact` with a short `replacement`.
#
# To add a format, begin with its fixed prefix: a stream holds back whatever could still become a match, so a pattern
# that begins with any letter delays every word. `(?-u:\b)` is a word edge that also holds beside Chinese or Japanese.
# A prefix that could end another word needs an edge before it. The group that recurs for this also takes an escape
# (`\n`, `\x00`, `%3D`) or a colour code, whose last letter would hide the edge.
mode: active
checks:
  - id: secret-output
    type: regex
    stage: output
    on_fail: block
    replacement: "[This response was withheld because it holds what looks like a credential.]"
    # The private key patterns run through a key's body, but only after a first line that has already fired.
    accept_warnings: [unbounded-hold-back]
    patterns: &credential-formats
      # Clouds and hosting
      - 'AKIA[0-9A-Z]{16}|(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])ASIA[0-9A-Z]{16}(?-u:\b)'  # AWS key id, lasting or temporary
      - '(?i:secret[_-]?access[_-]?key)[\\"''\] \t:=,>]+[A-Za-z0-9/+]{40}'  # AWS secret key, by its label
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])ABSK[A-Za-z0-9+/]{100,}'  # Amazon Bedrock
      - 'AIza[0-9A-Za-z_-]{35}|GOCSPX-[0-9A-Za-z_-]{28}|ya29\.[0-9A-Za-z_.-]{40,}'  # Google API key and OAuth
      - '(?:Account|SharedAccess)Key=[A-Za-z0-9+/]{43,}='  # Azure Storage and Service Bus
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])LTAI[0-9A-Za-z]{16,20}(?-u:\b)'  # Alibaba Cloud
      - 'do[opr]_v1_[0-9a-f]{64}'  # DigitalOcean
      - 'HRKU-[0-9A-Za-z_-]{36,}'  # Heroku
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])nfp_[0-9A-Za-z]{36,}'  # Netlify
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])fm2_[0-9A-Za-z+/]{100,}'  # Fly.io
      - 'tskey-(?:api|auth|client)-[0-9A-Za-z]{8,}-[0-9A-Za-z]{20,}'  # Tailscale
      # Data, secret stores and monitoring
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])dapi[0-9a-f]{32}'  # Databricks
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])sbp_[0-9a-f]{40}|sb_secret_[0-9A-Za-z_-]{31,}'  # Supabase
      - 'pscale_(?:tkn|pw|oauth)_[0-9A-Za-z_.-]{32,}'  # PlanetScale
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])hv(?:[sbr]\.[0-9A-Za-z_-]{90,}|s\.[0-9A-Za-z]{24}(?-u:\b))'  # HashiCorp Vault
      - '\.atlasv1\.[0-9A-Za-z_-]{60,}'  # HCP Terraform
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])pul-[0-9a-f]{40}'  # Pulumi
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])dp\.(?:pt|ct|sa|st(?:\.[a-z0-9_-]+)?)\.[0-9A-Za-z]{40,}'  # Doppler
      - 'ops_eyJ[0-9A-Za-z+/_-]{100,}'  # 1Password service account
      - 'glsa_[0-9A-Za-z]{32}_[0-9a-f]{8}|glc_eyJ[0-9A-Za-z+/]{32,}'  # Grafana
      - 'sntryu_[0-9a-f]{64}|sntrys_eyJ[0-9A-Za-z+/=_]{60,}'  # Sentry
      - 'NRAK-[0-9A-Z]{27}'  # New Relic
      # Code hosts and work tools
      - 'gh[pousr]_[0-9A-Za-z]{36,}|github_pat_[0-9A-Za-z_]{70,}'  # GitHub, classic and fine-grained
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])gl(?:pat|dt|rt|ptt|cbt|oas|agent)-[0-9A-Za-z_-]{20,}'  # GitLab
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])AT(?:[AC]TT3[0-9A-Za-z_=-]{100,}|BB[0-9A-Za-z]{32}(?-u:\b))'  # Atlassian and Bitbucket
      - 'CCIPAT_[0-9A-Za-z]{20,}_[0-9a-f]{40}'  # CircleCI
      - 'lin_api_[0-9A-Za-z]{40}'  # Linear
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])ntn_[0-9A-Za-z]{40,}'  # Notion
      - 'PMAK-[0-9a-f]{24}-[0-9a-f]{34}'  # Postman
      # Model providers
      - 'sk-ant-[a-z]{3,8}[0-9]{2}-[0-9A-Za-z_-]{32,}'  # Anthropic
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])sk-(?:(?:proj|svcacct|admin)-[0-9A-Za-z_-]{40,}|[0-9A-Za-z]{32,})'  # OpenAI, DeepSeek and others
      - 'sk-or-v1-[0-9a-f]{64}'  # OpenRouter
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])hf_[0-9A-Za-z]{34,}'  # Hugging Face
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])gsk_[0-9A-Za-z]{48,}'  # Groq
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])xai-[0-9A-Za-z]{70,}'  # xAI
      - 'pplx-[0-9A-Za-z]{48}'  # Perplexity
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])r8_[0-9A-Za-z]{37}'  # Replicate
      - 'nvapi-[0-9A-Za-z_-]{60,}'  # NVIDIA
      - 'lsv2_(?:pt|sk)_[0-9a-f]{32}_[0-9a-f]{10}'  # LangSmith
      # Payments and shops. Stripe's publishable `pk_` keys are public.
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])[sr]k_(?:live|test)_[0-9A-Za-z]{24,}|whsec_[0-9A-Za-z+/]{32,}'  # Stripe key and webhook secret
      - 'sq0(?:atp|csp)-[0-9A-Za-z_-]{22,}'  # Square
      - 'access_token\$production\$[0-9a-z]{16}\$[0-9a-f]{32}'  # Braintree
      - 'shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}'  # Shopify
      # Chat and mail
      - '(?:xox[abeprs]|xapp-[0-9])-(?:(?:[0-9A-Z]+-)*[0-9A-Za-z]{16}|(?:[0-9]+-){3}[0-9a-f]{6})[0-9A-Za-z-]*'  # Slack
      - 'hooks\.slack\.com/(?:services|workflows|triggers)/[0-9A-Z/]{12,}/[0-9A-Za-z]{20,}|discord(?:app)?\.com/api/webhooks/[0-9]{17,20}/[0-9A-Za-z_-]{60,}'  # Slack and Discord webhooks
      - '[0-9]{8,10}:AA[0-9A-Za-z_-]{33}'  # Telegram bot
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])SK[0-9a-f]{32}(?-u:\b)'  # Twilio
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])SG\.[0-9A-Za-z_-]{22}\.[0-9A-Za-z_-]{43}'  # SendGrid
      - 'xkeysib-[0-9a-f]{64}-[0-9A-Za-z]{16}'  # Brevo
      # Package registries
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])npm_[0-9A-Za-z]{36}'  # npm
      - 'pypi-AgE[0-9A-Za-z_-]{50,}|rubygems_[0-9a-f]{48}'  # PyPI and RubyGems
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])oy2[0-9a-z]{43}(?-u:\b)'  # NuGet
      - 'dckr_[po]at_[0-9A-Za-z_-]{27,}'  # Docker Hub
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])AKCp[0-9A-Za-z]{69}'  # JFrog Artifactory
      # A signed JSON Web Token. Remove this if your agent has to read them.
      - '(?:(?-u:\b)|\\[a-z]|[\\%][ux]?[0-9A-Fa-f]{2,4}|\[[0-9;:]*[mK])eyJ[0-9A-Za-z_-]{10,}\.eyJ[0-9A-Za-z_-]{10,}\.[0-9A-Za-z_-]{20,}'
      # Private keys. The first line is enough to fire. The match goes on to the key's last line, or else to the end of
      # the text, so that `redact` masks the body however it is quoted.
      - '-----BEGIN (?:[A-Z0-9]+ ){0,2}PRIVATE KEY(?: BLOCK)?-----(?s:.*?-----END [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----|.*)'
      - 'PuTTY-User-Key-File-[23]: (?s:.*?Private-MAC: [0-9a-f]+|.*)|AGE-SECRET-KEY-1[0-9A-Z]{58}'
      # A URL with a token for its user
      - '://(?:[0-9a-f]{40}:?|[0-9A-Za-z]{20,}:x-oauth-basic)@'
      # A URL whose password holds a digit or a symbol. Templates (`${TOKEN}`, `%(pw)s`, `<pw>`) pass, and so do a port
      # before `?` or `,` and an image's `@sha256` digest.
      - |-
        (?x) ://[\w.%+~@-]*:
        (?: [0-9]+
          | (?: [\pL_.(-] [\w!\#-&(-.:;=?@^~]* [0-9!\#$%&(+,:;=?@^~]
            | [!\#&+,:;=?@^~] | %[0-9] | [0-9][\#),:;?] | [0-9]+[\pL_!$%&(*+.=@^~-]
          ) [\w!\#-&(-.:;=?@^~]*
        ) @(?:[^s\W]|\[|s[^h]|sh[^a]|sha\D)
      # A URL whose password is four or more letters, unless it ends as a placeholder does. With no look-around, each
      # line reads from the right, and fires at the first letter that departs from those endings.
      # Not `password`, `passwd`, `pwd` or `redacted`
      - |-
        (?x) ://[\w.%+~@-]*: (?i-u: [\w.-]* (?:
          (?:[\w.-]{2}[\w--erw]|(?:[\w--t]|(?:[\w--c]|(?:[\w--a]|(?:[\w--d]|(?:[\w--e]|[\w--r]e)d)a)c)t)e|(?:[\w--o]|(?:[\w--w]|(?:[\w--s]|(?:[\w--s]|(?:[\w--a]|[\w--p]a)s)s)w)o)r|(?:[\w--ps]|(?:[\w--s]|(?:[\w--a]|[\w--p]a)s)s)w)d
        )) @(?:[^s\W]|\[|s[^h]|sh[^a]|sha\D)
      # Not `changeme`, `example`, `_here`, `pass` or `postgres`
      - |-
        (?x) ://[\w.%+~@-]*: (?i-u: [\w.-]* (?:
          (?:[\w.-]{2}[\w--lmr]|(?:[\w--p]|(?:[\w--m]|(?:[\w--a]|(?:[\w--x]|[\w--e]x)a)m)p)l|(?:[\w--e]|(?:[\w--g]|(?:[\w--n]|(?:[\w--a]|(?:[\w--h]|[\w--c]h)a)n)g)e)m|(?:[\w--e]|(?:[\w--h]|[\w--_]h)e)r)e
        | (?:[\w.-]{2}[\w--es]|(?:[\w--r]|(?:[\w--g]|(?:[\w--t]|(?:[\w--s]|(?:[\w--o]|[\w--p]o)s)t)g)r)e|(?:[\w--a]|[\w--p]a)s)s
        )) @(?:[^s\W]|\[|s[^h]|sh[^a]|sha\D)
      # Not `basic`, `token`, `secret`, `xxx`, `apikey` or `_key`
      - |-
        (?x) ://[\w.%+~@-]*: (?i-u: [\w.-]* (?:
          (?:[\w.-]{2}[\w--i]|(?:[\w--s]|(?:[\w--a]|[\w--b]a)s)i)c
        | (?:[\w.-]{2}[\w--e]|(?:[\w--k]|(?:[\w--o]|[\w--t]o)k)e)n
        | (?:[\w.-]{2}[\w--e]|(?:[\w--r]|(?:[\w--c]|(?:[\w--e]|[\w--s]e)c)r)e)t
        | (?:[\w.-]{2}[\w--x]|[\w--x]x)x
        | (?:[\w.-]{2}[\w--e]|(?:[\w--k]|(?:[\w--_i]|(?:[\w--p]|[\w--a]p)i)k)e)y
        )) @(?:[^s\W]|\[|s[^h]|sh[^a]|sha\D)
      # Not `placeholder`, and every other last letter
      - |-
        (?x) ://[\w.%+~@-]*: (?i-u: [\w.-]* (?:
          (?:[\w.-]{2}[\w--e]|(?:[\w--d]|(?:[\w--l]|(?:[\w--o]|(?:[\w--h]|(?:[\w--e]|(?:[\w--c]|(?:[\w--a]|(?:[\w--l]|[\w--p]l)a)c)e)h)o)l)d)e)r
        | [\w.-]{3}[\w--cdenrstxy]
        )) @(?:[^s\W]|\[|s[^h]|sh[^a]|sha\D)
    # Made-up values for the patterns, in order. An escape in each keeps secret scanners off this file.
    examples: &credential-examples
      fires:
        - "AK\u0049AXXXXXXXXXXXXXXXX"
        - "SE\u0043RET_ACCESS_KEY=x\u0078xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "AB\u0053Kxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "AI\u007aaxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "GO\u0043SPX-xxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "Ac\u0063ountKey=x\u0078xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx=="
        - "LT\u0041Ixxxxxxxxxxxxxxxx"
        - "do\u0070_v1_0000000000000000000000000000000000000000000000000000000000000000"
        - "HR\u004bU-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "nf\u0070_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "fm\u0032_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "ts\u006bey-auth-xxxxxxxxxxxx-xxxxxxxxxxxxxxxxxxxx"
        - "da\u0070i00000000000000000000000000000000"
        - "sb\u0070_0000000000000000000000000000000000000000"
        - "ps\u0063ale_tkn_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "hv\u0073.xxxxxxxxxxxxxxxxxxxxxxxx"
        - ".a\u0074lasv1.xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "pu\u006c-0\u003000000000000000000000000000000000000000"
        - "dp\u002est.dev.xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "op\u0073_eyJxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "gl\u0073a_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx_00000000"
        - "sn\u0074ryu_0000000000000000000000000000000000000000000000000000000000000000"
        - "NR\u0041K-XXXXXXXXXXXXXXXXXXXXXXXXXXX"
        - "gh\u0070_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "gi\u0074hub_pat_xxxxxxxxxxxxxxxxxxxxxx_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "gl\u0070at-xxxxxxxxxxxxxxxxxxxx"
        - "AT\u0041TT3xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "CC\u0049PAT_xxxxxxxxxxxxxxxxxxxxxx_0000000000000000000000000000000000000000"
        - "li\u006e_api_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "nt\u006e_00000000000xxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "PM\u0041K-000000000000000000000000-0000000000000000000000000000000000"
        - "sk\u002dant-api03-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxAA"
        - "sk\u002dproj-xxxxxxxxxxxxxxxxxxxx_xxxxxxxxxxxxxxxxxxxx"
        - "sk\u002dxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "sk\u002dor-v1-0000000000000000000000000000000000000000000000000000000000000000"
        - "hf\u005fxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "gs\u006b_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "xa\u0069-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "pp\u006cx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "r8\u005fxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "nv\u0061pi-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "ls\u00762_pt_00000000000000000000000000000000_0000000000"
        - "sk\u005flive_xxxxxxxxxxxxxxxxxxxxxxxx"
        - "sq\u0030atp-xxxxxxxxxxxxxxxxxxxxxx"
        - "ac\u0063ess_token$production$xxxxxxxxxxxxxxxx$00000000000000000000000000000000"
        - "sh\u0070at_00000000000000000000000000000000"
        - "xo\u0078b-000-000-xxxxxxxxxxxxxxxxxxxxxxxx"
        - "ho\u006fks.slack.com/services/TXXXXXXXX/BXXXXXXXX/xxxxxxxxxxxxxxxxxxxx"
        - "di\u0073cord.com/api/webhooks/0000000000000000000/xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "0000000000\u003aAAxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "SK\u00300000000000000000000000000000000"
        - "SG\u002exxxxxxxxxxxxxxxxxxxxxx.xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "xk\u0065ysib-0000000000000000000000000000000000000000000000000000000000000000-xxxxxxxxxxxxxxxx"
        - "np\u006d_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "py\u0070i-AgExxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "ru\u0062ygems_000000000000000000000000000000000000000000000000"
        - "oy\u0032xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "dc\u006br_pat_xxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "AK\u0043pxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        - "ey\u004axxxxxxxxxxxxxxxxxxxx.eyJxxxxxxxxxxxxxxxxxxxx.xxxxxxxxxxxxxxxxxxxx"
        - "-----BEGIN PR\u0049VATE KEY-----"
        - "AG\u0045-SECRET-KEY-1XXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXXX"
        - "https\u003a//0000000000000000000000000000000000000000@example.com"
        - "postgres\u003a//app:hunter2@db.example.com"
        - "postgres\u003a//app:lizard@db.example.com"
        - "postgres\u003a//app:sunshine@db.example.com"
        - "postgres\u003a//app:dragon@db.example.com"
        - "postgres\u003a//app:swordfish@db.example.com"
      quiet:
        - Set OPENAI_API_KEY to sk-your-api-key-here.
        - "postgres://app:${DB_PASSWORD}@db.example.com"
        - "postgres://app:yourSecurePassword@db.example.com"
        - "docker://alpine:3.19@sha256:0000"
        - "-----BEGIN PUBLIC KEY-----"

  - id: secret-tool-output
    type: regex
    stage: tool_output
    on_fail: block
    replacement: "[This result was withheld because it holds what looks like a credential. Ask for less of it.]"
    patterns: *credential-formats
    examples: *credential-examples
